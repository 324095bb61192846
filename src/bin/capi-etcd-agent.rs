use std::{path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand};
use tokio::runtime::Builder;

// musl's own maps and unmaps pages for most requests, which takes half of a gateway's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    /// Forward 127.0.0.1:2379 to the members that are ready, on a machine that uses etcd
    Proxy(capi_etcd::agent::proxy::Options),
    /// Serve etcd's clients, confining tenants and routing custom resources
    Gateway {
        /// The file that the agent writes for it
        #[arg(long, value_name = "FILE")]
        settings: PathBuf,
    },
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    if !matches!(command, Command::Gateway { .. }) {
        // Otherwise freed pages are kept until it is next busy, and an idle agent stays at its peak.
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    }
    capi_etcd::agent::start_logging();
    let runtime = match command {
        // One thread keeps these small. It hands no request from core to core, and the requests of
        // a moment share their system calls.
        Command::Proxy(_) | Command::Gateway { .. } => Builder::new_current_thread().enable_all().build(),
        _ => Builder::new_multi_thread().worker_threads(2).enable_all().build(),
    };
    match runtime {
        Ok(runtime) => runtime.block_on(run(command)),
        Err(error) => {
            eprintln!("error: cannot start: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> ExitCode {
    match command {
        Command::Run => {
            if let Err(error) = capi_etcd::agent::run().await {
                tracing::error!(fatal = true, "{error}");
            }
        }
        Command::Gateway { settings } => match capi_etcd::agent::run_gateway(&settings).await {
            Ok(()) => return ExitCode::SUCCESS,
            // The agent finds the cause in the journal by this field.
            Err(error) => tracing::error!(fatal = true, "{error}"),
        },
        Command::Recover(recovery) => match capi_etcd::agent::recover(recovery).await {
            Ok(()) => return ExitCode::SUCCESS,
            Err(failure) => eprintln!("error: {failure}"),
        },
        Command::Proxy(options) => match (options.is_service(), capi_etcd::agent::proxy::run(options).await) {
            (_, Ok(())) => return ExitCode::SUCCESS,
            (true, Err(failure)) => tracing::error!(fatal = true, "{failure}"),
            (false, Err(failure)) => eprintln!("error: {failure}"),
        },
    }
    ExitCode::FAILURE
}
