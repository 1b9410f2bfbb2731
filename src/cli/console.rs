//! Output to the terminal, and progress.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::Error;

/// Writes to standard output. A closed pipe is no failure: its reader has seen enough.
pub fn print(text: impl Display) -> Result<(), Error> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write!(out, "{text}").and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::io(Path::new("standard output"), "write", error))
        }
        _ => Ok(()),
    }
}

/// As [`print`], once the command's files are in place. A command that fails has changed no file, so this
/// only warns.
pub fn print_after_writing(text: impl Display) {
    if let Err(error) = print(text) {
        let _ = writeln!(io::stderr(), "warning: {error}. The files were written");
    }
}

pub fn error(error: &Error) {
    // If standard error is closed, there is nowhere left to say so.
    let _ = writeln!(io::stderr(), "error: {error}");
}

/// Names the step that long work is at.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn step(&self, what: &'static str) {
        self.0.set_message(what);
    }
}

/// Does the work. If it takes over a second and standard error is a terminal, a spinner shows there.
pub fn with_progress<T>(work: impl FnOnce(&Progress) -> T) -> T {
    let progress = Progress(ProgressBar::hidden());
    if !io::stderr().is_terminal() {
        return work(&progress);
    }
    let (running, ended) = mpsc::channel::<()>();
    let bar = &progress.0;
    std::thread::scope(|scope| {
        scope.spawn(move || {
            if ended.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
                bar.set_style(
                    ProgressStyle::with_template("{spinner} {msg} ({elapsed})")
                        .expect("the template is valid"),
                );
                bar.set_draw_target(ProgressDrawTarget::stderr());
                while ended.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                    bar.tick();
                }
                bar.finish_and_clear();
            }
        });
        let _running = running;
        work(&progress)
    })
}
