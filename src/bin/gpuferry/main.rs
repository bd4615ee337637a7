//! The `gpuferry` command.

mod demo;
mod doctor;
mod exports;
mod groups;
mod sample;
mod table;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use gpuferry::unstable::{GpuId, Service, Stay, Timing, run_service, start_log};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Moves arrays between processes and GPUs, and combines them on one GPU.
#[derive(Parser)]
#[command(name = "gpuferry", version)]
struct Arguments {
    /// The space to use [default: GPUFERRY_SPACE, else "default"; demo and doctor make their own]
    #[arg(long, global = true)]
    space: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Have worker processes export arrays, sum them, and check the result
    Demo(demo::Arguments),
    /// Show the driver, the GPUs and the route between each pair, and sum arrays from a process on each GPU
    Doctor(doctor::Arguments),
    /// List the exports, the groups, and the memory that is held for them
    Ls {
        /// Show only the memory: held against live bytes, for each place
        #[arg(long)]
        memory: bool,
        /// Show only the groups, and who in them waits for whom
        #[arg(long, conflicts_with = "memory")]
        groups: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Release exports
    Rm {
        /// Tickets or names
        #[arg(required_unless_present_any = ["all", "prefix"], conflicts_with = "all")]
        keys: Vec<String>,
        /// Release all whose name starts with this text
        #[arg(long, conflicts_with = "all", allow_hyphen_values = true)]
        prefix: Option<String>,
        /// Release everything in the space
        #[arg(long)]
        all: bool,
    },
    /// Hold a space. The library starts this by itself when needed
    Keeper {
        /// Go on in the background
        #[arg(long)]
        detach: bool,
        /// How long to stay when the space is empty and nobody is connected
        #[arg(long, default_value_t = Timing::default().linger_ms)]
        linger_ms: u64,
        /// How long unnamed exports last when nobody is connected
        #[arg(long, default_value_t = Timing::default().orphan_ms)]
        orphan_ms: u64,
    },
    #[command(hide = true)]
    Stager {
        #[arg(long)]
        detach: bool,
        #[arg(long)]
        gpu: GpuId,
        #[arg(long)]
        keeper: Option<u32>,
        #[arg(long)]
        restart: bool,
    },
    #[command(hide = true)]
    DoctorWorker(doctor::worker::Arguments),
}

fn main() -> ExitCode {
    let Arguments { space, command } = Arguments::parse();
    start_log();
    match execute(space.as_deref(), command, &mut std::io::stdout()) {
        Ok(()) => ExitCode::SUCCESS,
        // As after `gpuferry ls | head`.
        Err(cause)
            if cause.downcast_ref().is_some_and(|e: &std::io::Error| e.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(cause) => {
            eprintln!("gpuferry: {}", explain(&*cause));
            ExitCode::FAILURE
        }
    }
}

/// Without the name of the Rust call, which the user did not make.
fn explain(cause: &(dyn std::error::Error + 'static)) -> String {
    cause.downcast_ref::<gpuferry::Error>().map_or_else(|| cause.to_string(), |cause| cause.message().into())
}

fn execute(space: Option<&str>, command: Command, out: &mut dyn Write) -> Result<()> {
    let own_space =
        |purpose: &str| space.map_or_else(|| format!("{purpose}-{}", std::process::id()), str::to_owned);
    match command {
        Command::Demo(arguments) => demo::run(&own_space("demo"), &arguments, out),
        Command::Doctor(arguments) => doctor::run(&own_space("doctor"), &arguments, out),
        Command::DoctorWorker(arguments) => doctor::worker::serve(space, &arguments, out),
        Command::Ls { groups: true, json, .. } => groups::list(space, json, out),
        Command::Ls { memory: false, json, .. } => exports::list(space, json, out),
        Command::Ls { memory: true, json, .. } => exports::list_memory(space, json, out),
        Command::Rm { keys, prefix, all } => exports::remove(space, &keys, prefix.as_deref(), all),
        Command::Keeper { detach, linger_ms, orphan_ms } => {
            Ok(run_service(Service::Keeper(Timing { linger_ms, orphan_ms }), space, detach)?)
        }
        Command::Stager { detach, gpu, keeper, restart } => {
            let stay = Stay { keeper_pid: keeper, is_restart: restart };
            Ok(run_service(Service::Stager(gpu, stay), space, detach)?)
        }
    }
}
