use std::{path::PathBuf, process::ExitCode};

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
    /// Serve etcd's clients, confining tenants and routing custom resources
    Gateway {
        /// The file that the agent writes for it
        #[arg(long, value_name = "FILE")]
        settings: PathBuf,
    },
}

fn main() -> std::io::Result<ExitCode> {
    let command = Cli::parse().command;
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    // The gateway carries all of a store's traffic, and gets a thread for each core.
    if !matches!(command, Command::Gateway { .. }) {
        runtime.worker_threads(2);
    }
    Ok(runtime.enable_all().build()?.block_on(run(command)))
}

async fn run(command: Command) -> ExitCode {
    // The journal adds the time.
    tracing_subscriber::fmt().without_time().with_writer(std::io::stderr).init();
    match command {
        Command::Run => {
            if let Err(error) = capi_etcd::agent::run().await {
                tracing::error!("{error}");
            }
        }
        Command::Gateway { settings } => match capi_etcd::agent::run_gateway(&settings).await {
            Ok(()) => return ExitCode::SUCCESS,
            // The agent finds the cause in the journal by this prefix.
            Err(error) => eprintln!("capi-etcd: {error}"),
        },
        Command::Recover(recovery) => match capi_etcd::agent::recover(recovery).await {
            Ok(()) => return ExitCode::SUCCESS,
            Err(failure) => eprintln!("error: {failure}"),
        },
    }
    ExitCode::FAILURE
}
