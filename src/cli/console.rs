//! Output to the terminal, and progress.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::Error;
use crate::files::Meter;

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

/// Names the step that long work is at, and shows how much of a model is written.
pub struct Progress {
    bar: ProgressBar,
    meter: Meter,
}

impl Progress {
    pub fn step(&self, what: &'static str) {
        self.bar.set_message(what);
    }

    pub fn meter(&self) -> Meter {
        self.meter.clone()
    }

    fn draw(&self) {
        let template = match self.meter.read() {
            Some((done, total)) => {
                self.bar.set_length(total);
                self.bar.set_position(done);
                "{spinner} {msg} [{bar:30}] {bytes} of {total_bytes} ({elapsed})"
            }
            None => "{spinner} {msg} ({elapsed})",
        };
        self.bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
        self.bar.tick();
    }
}

/// Does the work. If it takes over a second and standard error is a terminal, its progress shows there.
pub fn with_progress<T>(work: impl FnOnce(&Progress) -> T) -> T {
    let progress = &Progress { bar: ProgressBar::hidden(), meter: Meter::default() };
    if !io::stderr().is_terminal() {
        return work(progress);
    }
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            if ended.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
                progress.draw();
                progress.bar.set_draw_target(ProgressDrawTarget::stderr());
                while ended.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                    progress.draw();
                }
                progress.bar.finish_and_clear();
            }
        });
        let _running = running;
        work(progress)
    })
}
