//! Output. Results go to standard output; progress, questions and errors to standard error.

use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};
use clap::ValueEnum;
use jiff::Timestamp;
use serde_json::Value;

use super::Error;

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    pub fn render(self, value: &Value) -> Result<String, Error> {
        match self {
            Self::Json => Ok(format!("{value:#}")),
            Self::Yaml => match serde_saphyr::to_string(value) {
                Ok(text) => Ok(text.trim_end().to_owned()),
                Err(error) => Err(Error::Failed(format!("cannot write YAML: {error}"))),
            },
        }
    }
}

pub fn print(text: &str) -> Result<(), Error> {
    writeln!(io::stdout(), "{text}").map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Error::OutputClosed,
        _ => Error::Failed(format!("cannot write the output: {error}")),
    })
}

pub fn tell(line: &str) {
    let _ = writeln!(io::stderr(), "{}", one_line(line));
}

/// Messages quote machines and servers, which must not get to steer the terminal.
pub fn one_line(text: &str) -> String {
    text.trim_end().replace(char::is_control, " ")
}

#[derive(Clone, Copy)]
pub enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
}

#[derive(Clone, Copy)]
pub struct Palette {
    pub enabled: bool,
}

impl Palette {
    pub fn detect() -> Self {
        Self { enabled: AutoStream::choice(&io::stdout()) != ColorChoice::Never }
    }

    pub fn paint(self, colour: Colour, text: &str) -> String {
        if self.enabled { format!("\x1b[{}m{text}\x1b[0m", colour as u8) } else { text.to_owned() }
    }
}

/// The head's line, and one for each row.
pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let rows = rows.into_iter().map(|row| row.map(|cell| one_line(&cell)));
    let rows: Vec<_> = [head.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

pub fn size(bytes: u64) -> String {
    let fitting = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)].into_iter().find(|(_, unit)| bytes >= *unit);
    fitting.map_or(format!("{bytes} B"), |(name, unit)| format!("{:.1} {name}", bytes as f64 / unit as f64))
}

/// Such as `5m ago` or `in 364d`.
pub fn relative(time: Timestamp, now: Timestamp) -> String {
    let seconds = time.duration_since(now).as_secs().abs();
    let fitting = [("d", 86400), ("h", 3600), ("m", 60)].into_iter().find(|(_, unit)| seconds >= 2 * unit);
    let (name, unit) = fitting.unwrap_or(("s", 1));
    if time > now { format!("in {}{name}", seconds / unit) } else { format!("{}{name} ago", seconds / unit) }
}

pub fn moment(time: Timestamp, now: Timestamp) -> String {
    format!("{time:.0} ({})", relative(time, now))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_aligned_and_its_cells_cannot_steer_the_terminal() {
        let rows = [["long\x1b[2J".to_owned(), "two\nlines".to_owned()]];
        assert_eq!(table(["A", "B"], rows), ["A         B", "long [2J  two lines"]);
    }

    #[test]
    fn times_and_sizes_take_the_unit_that_fits() {
        let at = |second| Timestamp::from_second(second).unwrap();
        assert_eq!([0, 7100, 200_000].map(|time| relative(at(time), at(7200))), ["2h ago", "100s ago", "in 2d"]);
        assert_eq!([1023, 1536, 2 << 30].map(size), ["1023 B", "1.5 KiB", "2.0 GiB"]);
    }
}
