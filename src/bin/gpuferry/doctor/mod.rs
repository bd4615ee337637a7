//! `gpuferry doctor`: tries the main job and every route between every pair of GPUs, and says what it found.
//!
//! It makes a context on every visible GPU, and sums on the first that works and is not in exclusive mode, or else on
//! the host. Arrays have 64 MiB for the pairs and 16 MiB for the job, or 4 MiB where memory is short. It leaves no
//! export and no worker, even if it is killed.

mod advice;
mod cards;
mod findings;
mod job;
mod pairs;
mod report;
pub mod worker;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use gpuferry::{Place, Space, devices, driver_version};

use crate::{Result, explain};
use findings::{Findings, with_room};
use report::Report;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also write the findings to this file, as text to attach to a bug report
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Pass over GPUs in exclusive mode that another process has, as the MATLAB that runs this may
    #[arg(long, hide = true)]
    skip_taken: bool,
}

pub fn run(space: &str, arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let unwritable = |path: &Path, cause| format!("can't write the report to {}: {cause}", path.display());
    // A bad name should not cost a whole examination.
    let file = match &arguments.report {
        Some(path) => Some((path, File::create(path).map_err(|cause| unwritable(path, cause))?)),
        None => None,
    };
    let report = examine(space, arguments.skip_taken);
    // Each of the two is worth having if the other fails.
    let saved = file.map(|(path, mut file)| report.print(&mut file).map_err(|cause| unwritable(path, cause)));
    let printed = match arguments.json {
        true => writeln!(out, "{}", serde_json::to_string_pretty(&report)?),
        false => report.print(out),
    };
    saved.transpose()?;
    printed?;
    if report.problems.is_empty() { Ok(()) } else { Err("the doctor found problems".into()) }
}

fn examine(space: &str, skip_taken: bool) -> Report {
    let mut findings = Findings::default();
    let gpus = devices().unwrap_or_else(|cause| {
        findings.advice.push(format!("Only host arrays work here, since {}.", cause.message()));
        Vec::new()
    });
    let (mut job, mut pairs) = (None, pairs::Table::default());
    match Space::open(Some(space)) {
        Err(cause) => findings.problems.push(explain(&cause)),
        Ok(opened) => {
            // The job comes first: once this process has a GPU in exclusive mode, no worker can.
            job = with_room(job::ARRAY_BYTES, &gpus, &mut findings, |size_bytes, findings| {
                job::run(&opened, space, &gpus, size_bytes, skip_taken, findings)
            });
            let tried = gpus.iter().filter(|gpu| !findings.skipped_gpus.contains(&gpu.ordinal));
            let places = Vec::from_iter(tried.map(|gpu| Place::Gpu(gpu.ordinal)));
            pairs = with_room(pairs::ARRAY_BYTES, &gpus, &mut findings, |size_bytes, findings| {
                pairs::try_all(&opened, &places, size_bytes, findings)
            });
        }
    }
    // The tries may have shown that VMM does not work.
    let (gpus, driver) = (devices().unwrap_or(gpus), driver_version().ok());
    let advice = advice::advise(&gpus, driver, &pairs.pairs, &findings);
    findings.advice.extend(advice);
    Report::new(driver, &gpus, pairs, job, findings)
}
