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
    /// Make this machine a one-member store, when quorum and the management cluster are both lost
    Recover(capi_etcd::agent::Recovery),
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let command = Cli::parse().command;
    // The journal adds the time.
    tracing_subscriber::fmt().without_time().with_writer(std::io::stderr).init();
    match command {
        Command::Run => {
            if let Err(error) = capi_etcd::agent::run().await {
                tracing::error!("{error}");
            }
        }
        Command::Recover(recovery) => match capi_etcd::agent::recover(recovery).await {
            Ok(()) => return ExitCode::SUCCESS,
            Err(failure) => eprintln!("error: {failure}"),
        },
    }
    ExitCode::FAILURE
}
