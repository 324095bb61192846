use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Keeps etcd running on a machine of cluster-api-provider-etcd.
#[derive(Parser)]
#[command(name = "capi-etcd-agent", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the manager and keep this machine's member as it says
    Run,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let Command::Run = Cli::parse().command;
    // The journal adds the time.
    tracing_subscriber::fmt().without_time().with_writer(std::io::stderr).init();
    if let Err(error) = capi_etcd::agent::run().await {
        tracing::error!("{error}");
    }
    ExitCode::FAILURE
}
