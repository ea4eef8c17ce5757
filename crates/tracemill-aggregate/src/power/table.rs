//! The CSV files of `nvidia-smi`, `amd-smi` and srt-slurm, also after a spreadsheet has saved them.

use std::io::{BufRead, Read};
use std::path::Path;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::Error;
use crate::input::open_text;

/// A tool may print some lines before its header.
const MAX_PREAMBLE_LINES: usize = 50;
const MAX_LINE_BYTES: u64 = 1 << 20;
/// No GPU draws this much, and sums of smaller values cannot overflow.
const MAX_WATTS: f64 = 100_000.0;
/// Unix times above this are in milliseconds.
const MAX_UNIX_SECONDS: f64 = 1e12;

/// Reads one line at a time, so that a stray quote spoils only its own line.
pub(super) struct Table {
    reader: Box<dyn BufRead>,
    /// In lower case. Empty if no line looked like the header.
    pub header: Vec<String>,
    delimiter: u8,
    /// Of the row that was read last.
    pub line_number: usize,
    /// The row that was read last ended in a unit, such as `W`.
    ended_in_unit: bool,
    parser: csv::Reader<std::io::Cursor<Vec<u8>>>,
}

impl Table {
    /// The header is the first line with several cells of which one passes `is_known`.
    pub(super) fn open(path: &Path, is_known: impl Fn(&str) -> bool) -> Result<Self, Error> {
        let reader = Box::new(open_text(path)?);
        let mut table = Self {
            reader,
            header: Vec::new(),
            delimiter: b',',
            line_number: 0,
            ended_in_unit: false,
            parser: parser(b','),
        };
        while table.header.is_empty() && table.line_number < MAX_PREAMBLE_LINES {
            let Some(line) = table.next_line().map_err(|error| Error::reading(path, error))? else { break };
            let occurrences = |delimiter: &u8| line.iter().filter(|byte| *byte == delimiter).count();
            table.delimiter = [b'|', b'\t', b';', b','].into_iter().max_by_key(occurrences).unwrap_or(b',');
            table.parser = parser(table.delimiter);
            let cells: Vec<_> = table.split(line).iter().map(|cell| cell.to_lowercase()).collect();
            if cells.iter().filter(|cell| !cell.is_empty()).count() > 1 && cells.iter().any(|cell| is_known(cell)) {
                table.header = cells;
            }
        }
        Ok(table)
    }

    pub(super) fn column(&self, is_wanted: impl Fn(&str) -> bool) -> Option<usize> {
        self.header.iter().position(|name| is_wanted(name))
    }

    /// Skips empty rows, repeats of the header, and a last row that its writer did not finish.
    pub(super) fn next_row(&mut self) -> std::io::Result<Option<Vec<String>>> {
        while let Some(line) = self.next_line()? {
            let is_ended = line.ends_with(b"\n") || line.ends_with(b"\r");
            let cells = self.split(line);
            let is_header = cells.iter().zip(&self.header).all(|(cell, name)| cell.eq_ignore_ascii_case(name));
            // A cut within the last cell leaves a smaller number, which only its missing unit gives away.
            let ends_in_unit = cells.last().is_some_and(|cell| cell.ends_with(char::is_alphabetic));
            let is_torn = !is_ended && (cells.len() < self.header.len() || (self.ended_in_unit && !ends_in_unit));
            if !is_header && !is_torn && cells.iter().any(|cell| !cell.is_empty()) {
                self.ended_in_unit = ends_in_unit;
                return Ok(Some(cells));
            }
        }
        Ok(None)
    }

    /// Ends at a line feed, a carriage return or both.
    fn next_line(&mut self) -> std::io::Result<Option<Vec<u8>>> {
        let (mut line, mut limited) = (Vec::new(), self.reader.by_ref().take(MAX_LINE_BYTES));
        while !line.last().is_some_and(is_line_end) && !limited.fill_buf()?.is_empty() {
            let bytes = limited.fill_buf()?;
            let length = bytes.iter().position(is_line_end).map_or(bytes.len(), |end| end + 1);
            line.extend_from_slice(&bytes[..length]);
            limited.consume(length);
        }
        if limited.limit() == 0 {
            return Err(std::io::Error::other("a line is past the limit of 1 MiB"));
        }
        if line.ends_with(b"\r") && self.reader.fill_buf()?.starts_with(b"\n") {
            self.reader.consume(1);
        }
        self.line_number += 1;
        Ok(Some(line).filter(|line| !line.is_empty()))
    }

    fn split(&mut self, line: Vec<u8>) -> Vec<String> {
        *self.parser.get_mut() = std::io::Cursor::new(line);
        let mut record = csv::ByteRecord::new();
        let rewound = self.parser.seek_raw(std::io::SeekFrom::Start(0), csv::Position::new());
        let _ = rewound.and_then(|()| self.parser.read_byte_record(&mut record));
        record.iter().map(|cell| String::from_utf8_lossy(cell).trim().trim_matches('"').to_owned()).collect()
    }

    /// A comma is a decimal point only where it cannot be a separator of cells or of thousands.
    pub(super) fn number(&self, cell: &str) -> Option<f64> {
        let has_decimal_comma = self.delimiter != b',' && cell.split_once(',').is_some_and(|(_, rest)| rest.len() != 3);
        let number = if has_decimal_comma { cell.replacen(',', ".", 1).parse() } else { cell.parse() };
        number.ok().filter(|number: &f64| number.is_finite())
    }

    pub(super) fn watts(&self, cell: &str) -> Option<f64> {
        self.number(cell.trim_end_matches(['W', 'w']).trim_end()).filter(|watts| (0.0..=MAX_WATTS).contains(watts))
    }
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

fn parser(delimiter: u8) -> csv::Reader<std::io::Cursor<Vec<u8>>> {
    csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(Default::default())
}

/// Reads Unix time, ISO 8601 and `nvidia-smi`'s form. A time without an offset is in `zone`.
pub(crate) fn unix_seconds(text: &str, zone: &TimeZone) -> Option<f64> {
    if let Ok(number) = text.parse::<f64>() {
        return number.is_finite().then_some(if number > MAX_UNIX_SECONDS { number / 1000.0 } else { number });
    }
    let text = text.trim().replacen('/', "-", 2);
    // A date alone would pass for midnight.
    let local = || zone.to_timestamp(text.parse::<DateTime>().ok().filter(|_| text.contains(':'))?).ok();
    let time = text.parse::<Timestamp>().ok().or_else(local)?;
    Some(time.as_microsecond() as f64 / 1e6)
}
