//! Reads a CSV file that may have been through a spreadsheet.
//!
//! This file finds the delimiter, the header and the rows. `cell.rs` reads each cell's value, in
//! whatever locale it was saved.

mod cell;

use super::exit::Failure;
use super::text_file::{self, Place};
use cell::{DecimalMark, SheetCell};
use csv::StringRecord;
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::de::value::MapDeserializer;
use std::path::Path;

/// The characters that may separate cells, in the order in which they are tried.
const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header must be among this many first rows.
const MOST_TITLE_ROWS: usize = 50;

/// A CSV file whose delimiter and header have been found.
pub struct Sheet {
    /// The file's name, for errors.
    name: String,
    text: String,
    delimiter: u8,
    /// The columns' names, as [`column_name`] gives them.
    header: Vec<String>,
    /// The header's position among the rows, from 0.
    header_at: usize,
}

/// One row under the header.
pub struct Row<'a> {
    sheet: &'a Sheet,
    record: &'a StringRecord,
    mark: DecimalMark,
}

impl Sheet {
    /// Reads a file of at most `largest_mib`. Its header is the first row with the column `key`.
    pub fn read(path: &Path, largest_mib: u64, key: &str) -> Result<Self, Failure> {
        Self::parse(path.display().to_string(), text_file::read(path, largest_mib)?, key)
    }

    /// Like [`Self::read`], for text that is already in memory.
    pub fn parse(name: String, text: String, key: &str) -> Result<Self, Failure> {
        // Line numbers count only line feeds, and some files have carriage returns alone.
        let text = if text.contains('\n') { text } else { text.replace('\r', "\n") };
        let header_with = |delimiter| {
            let rows =
                reader(&text, delimiter).into_records().take(MOST_TITLE_ROWS).map_while(Result::ok);
            let mut names = rows.map(|row| row.iter().map(column_name).collect_vec()).enumerate();
            let (at, header) =
                names.find(|(_, names)| names.len() > 1 && names.iter().any(|name| name == key))?;
            Some((delimiter, at, header))
        };
        match DELIMITERS.into_iter().find_map(header_with) {
            Some((delimiter, header_at, header)) => {
                Ok(Self { name, text, delimiter, header, header_at })
            }
            None if text.trim().is_empty() => Err(Place::new(&name, 1).error("it is empty")),
            None => Err(Place::new(&name, 1).error(format!(
                "there is no {key} column: one of the first {MOST_TITLE_ROWS} rows must be the \
                 header"
            ))),
        }
    }

    /// Gives `take` each row under the header that is neither empty nor the header again.
    pub fn for_each(
        &self,
        mut take: impl FnMut(Row) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mark = DecimalMark::of(&self.text, self.delimiter);
        let (mut reader, mut record) = (reader(&self.text, self.delimiter), StringRecord::new());
        for index in 0.. {
            let has_read_one = reader.read_record(&mut record);
            if !has_read_one.map_err(|error| Place::new(&self.name, 1).error(error))? {
                break;
            }
            let is_header = || {
                record.iter().map(column_name).zip(&self.header).all(|(cell, name)| cell == *name)
            };
            let is_empty = record.iter().all(|cell| cell.trim().is_empty());
            if index <= self.header_at || is_empty || is_header() {
                continue;
            }
            let row = Row { sheet: self, record: &record, mark };
            let ends_the_file = reader.position().byte() == self.text.len() as u64;
            row.check_shape(ends_the_file && !self.text.ends_with('\n'))?;
            take(row)?;
        }
        Ok(())
    }
}

impl Row<'_> {
    /// The file and line on which this row starts.
    pub fn place(&self) -> Place {
        // The position is where the reader stood, before any blank lines.
        let (line, byte) =
            self.record.position().map_or((1, 0), |at| (at.line() as usize, at.byte() as usize));
        let blanks = self.sheet.text.bytes().skip(byte).take_while(|byte| b"\r\n".contains(byte));
        Place::new(&self.sheet.name, line + blanks.filter(|&byte| byte == b'\n').count())
    }

    /// Fails if the row's cells show that the file is damaged. `lacks_its_line_end` says that it is
    /// the last row, and that no line feed follows it.
    fn check_shape(&self, lacks_its_line_end: bool) -> Result<(), Failure> {
        let (record, delimiter) = (self.record, char::from(self.sheet.delimiter));
        let (cells, columns) = (record.len(), self.sheet.header.len());
        // A cell may have line breaks of its own, but hardly half a row's delimiters as well.
        let holds_whole_rows = |cell: &str| {
            cell.contains('\n') && 2 * cell.matches(delimiter).count() >= columns.max(4)
        };
        let damage = if cells < columns && lacks_its_line_end {
            format!("the file is cut short: {cells} of {columns} cells")
        } else if record.as_slice().contains('\n') && record.iter().any(holds_whole_rows) {
            "a quote is not closed, and takes in the rows after it".into()
        } else if record.iter().skip(columns).any(|cell| !cell.trim().is_empty()) {
            format!("{cells} cells under {columns} columns: one may lack its quotes")
        } else {
            return Ok(());
        };
        Err(self.place().error(damage))
    }

    /// Fails unless the header has all of `columns`.
    pub fn require(&self, columns: &[&str]) -> Result<(), Failure> {
        match columns.iter().find(|column| !self.sheet.header.iter().any(|name| name == *column)) {
            Some(column) => {
                Err(Place::new(&self.sheet.name, 1).error(format!("there is no {column} column")))
            }
            None => Ok(()),
        }
    }

    /// Reads the row as a `T`. Each field is found by its column's name; other columns are ignored.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        self.parse_with(|_, text| text)
    }

    /// The text of the cell in `column`. It is empty if there is no such column.
    pub fn text(&self, column: &str) -> &str {
        self.cells().find(|&(name, _)| name == column).map_or("", |(_, text)| text)
    }

    /// Each column's name, with its cell.
    fn cells(&self) -> impl Iterator<Item = (&str, &str)> {
        let text = |index| self.record.get(index).unwrap_or_default().trim();
        self.sheet.header.iter().enumerate().map(move |(index, name)| (name.as_str(), text(index)))
    }

    /// Like [`Self::parse`], but reads only the part of each cell that `trim(column, text)` leaves.
    pub fn parse_with<T: DeserializeOwned>(
        &self,
        trim: impl for<'t> Fn(&str, &'t str) -> &'t str,
    ) -> Result<T, Failure> {
        let cells = self.cells().map(|(column, text)| {
            (column, SheetCell { column, text: trim(column, text), mark: self.mark })
        });
        T::deserialize(MapDeserializer::new(cells))
            .map_err(|error| self.place().error(error.to_string().replace(" field `", " column `")))
    }
}

/// A CSV reader that takes no row for a header, and allows rows of any length.
fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
}

/// A header's cell as a field's name: in lower case, with underscores for spaces and dashes.
fn column_name(cell: &str) -> String {
    // Files that were joined have a byte-order mark before each header.
    cell.trim_start_matches('\u{feff}')
        .trim()
        .trim_matches('"')
        .to_lowercase()
        .replace([' ', '-'], "_")
}
