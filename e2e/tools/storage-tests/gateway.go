// The lab puts this file into a copy of k8s.io/apiserver, where it starts each test's etcd.
package testserver

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	storagetesting "k8s.io/apiserver/pkg/storage/testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// RunEtcd returns a client of a new etcd. The working folder has the files of the scenario's rig.
// With SERVER_NAME set, the client asks a gateway for that name.
func RunEtcd(t testing.TB, config *embed.Config) *kubernetes.Client {
	autoPortLock.Lock()
	defer autoPortLock.Unlock()
	if config == nil {
		config = NewTestConfig(t)
	}
	config.ListenClientUrls[0].Scheme, config.AdvertiseClientUrls[0].Scheme = "https", "https"
	config.EnableGRPCGateway = false
	config.ClientTLSInfo = transport.TLSInfo{CertFile: "server.crt", KeyFile: "server.key", TrustedCAFile: "ca.crt"}
	server := must(embed.StartEtcd(config))
	t.Cleanup(server.Close)
	<-server.Server.ReadyNotify()

	address, name := "127.0.0.1:"+config.ListenClientUrls[0].Port(), os.Getenv("SERVER_NAME")
	if name == "" {
		name = "localhost"
	} else {
		address = runGateway(t, address)
	}
	login := transport.TLSInfo{CertFile: "caller.crt", KeyFile: "caller.key", TrustedCAFile: "callers-ca.crt"}
	client := must(kubernetes.New(clientv3.Config{
		Endpoints:   []string{"https://" + address},
		TLS:         must(login.ClientConfig()),
		DialOptions: []grpc.DialOption{grpc.WithAuthority(name)},
		Logger:      zap.NewNop(),
	}))
	lists := storagetesting.NewKubernetesRecorder(client.Kubernetes)
	client.KV, client.Kubernetes = storagetesting.NewKVRecorder(client.KV, lists), lists
	return client
}

// runGateway returns its address, once it follows its orders.
func runGateway(t testing.TB, etcd string) string {
	ports := must(getAvailablePorts(2))
	listen, health := fmt.Sprint("127.0.0.1:", ports[0]), fmt.Sprint("127.0.0.1:", ports[1])
	var settings map[string]any
	must(0, json.Unmarshal(must(os.ReadFile("settings.json")), &settings))
	settings["etcd"], settings["listen"], settings["healthListen"] = etcd, listen, health
	file := filepath.Join(t.TempDir(), "settings.json")
	must(0, os.WriteFile(file, must(json.Marshal(settings)), 0o600))

	gateway := exec.Command("capi-etcd-agent", "gateway", "--settings", file)
	must(0, gateway.Start())
	t.Cleanup(func() {
		_ = gateway.Process.Kill()
		_ = gateway.Wait()
	})
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if answer, err := http.Get("http://" + health + "/gateway/orders"); err == nil {
			defer answer.Body.Close()
			if answer.StatusCode != http.StatusOK {
				t.Fatalf("the gateway says: %s", must(io.ReadAll(answer.Body)))
			}
			return listen
		}
	}
	t.Fatal("the gateway has not started")
	return ""
}
