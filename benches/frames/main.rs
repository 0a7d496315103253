//! The benchmark. docs/performance.md says what each case measures.

#[path = "../../tests/support/mod.rs"]
mod support;

#[macro_use]
mod bench;
mod busy_worker;
mod cameras;
mod capture;
mod convert;
mod display;
mod features;
mod handover;
mod ipc;
mod measure;
mod piped;
mod textures;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use crate::bench::Bench;
use crate::measure::Row;

#[derive(Parser)]
struct Options {
    /// Where to write one JSON object a line
    file: Option<PathBuf>,
    /// Only these cases
    #[arg(long, value_delimiter = ',')]
    case: Vec<String>,
    /// The frame sizes
    #[arg(long, value_delimiter = ',', default_value = "3840x2160,1920x1080,256x256")]
    size: Vec<String>,
    /// A few frames only, to check the benchmark itself
    #[arg(long)]
    smoke: bool,
    /// Be the other process of the case `ipc`
    #[arg(long, hide = true)]
    reader: Option<PathBuf>,
    /// `cargo bench` passes this
    #[arg(long, hide = true)]
    bench: bool,
}

type Case = fn(&Bench) -> Vec<Row>;

const CASES: &[(&str, Case)] = &[
    ("handover", handover::single),
    ("batch", handover::batch),
    ("textures", textures::run),
    ("display", display::run),
    ("capture", capture::run),
    ("cameras", cameras::run),
    ("busy-worker", busy_worker::run),
    ("ipc", ipc::run),
    ("convert", convert::run),
    ("features", features::run),
];

fn main() -> ExitCode {
    let options = Options::parse();
    if let Some(path) = &options.reader {
        ipc::read(path);
        return ExitCode::SUCCESS;
    }
    let mut file = options.file.as_ref().map(|path| File::create(path).unwrap());
    let mut wrong = 0;
    println!("{}", support::cuda().name().unwrap());
    for size in &options.size {
        let (width, height) = size.split_once('x').expect("a size is WIDTHxHEIGHT");
        let bench = Bench::new(width.parse().unwrap(), height.parse().unwrap(), options.smoke);
        println!("\n{size:<12} {}", Row::HEADING);
        for (case, run) in CASES.iter().filter(|(case, _)| {
            options.case.is_empty() || options.case.iter().any(|wanted| wanted == case)
        }) {
            for row in run(&bench) {
                println!("{case:<12} {row}");
                wrong += row.wrong;
                if let Some(file) = &mut file {
                    writeln!(file, "{}", row.to_json(case, bench.width, bench.height)).unwrap();
                }
            }
        }
    }
    if wrong == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
