use std::process::ExitCode;

use capi_etcd::manager::{self, Flags};
use clap::Parser;
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

/// The controller of cluster-api-provider-etcd.
#[derive(Parser)]
#[command(name = "capi-etcd-manager", version, args_override_self = true)]
struct Cli {
    #[command(flatten)]
    flags: Flags,

    /// How much the provider logs. Libraries log only warnings, since their details can hold secrets
    #[arg(long, default_value = "info")]
    log_level: Level,
}

// A second worker would wake for most of a fleet's reports, and fight the first for the allocator.
#[tokio::main(worker_threads = 1)]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    let targets = Targets::new().with_default(Level::WARN).with_target("capi_etcd", cli.log_level);
    let json = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false);
    tracing_subscriber::registry().with(json.with_writer(std::io::stderr)).with(targets).init();
    match manager::run(cli.flags).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}
