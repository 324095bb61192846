module lab/storage-tests

go 1.26.8

require (
	k8s.io/apiserver v0.37.2
)
