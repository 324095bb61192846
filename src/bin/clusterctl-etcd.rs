fn main() -> std::process::ExitCode {
    capi_etcd::cli::main()
}
