//! The dated table of what a GPU costs and draws.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::model::names;
use crate::text;

const DATE: &str = "date";
const HARDWARE: &str = "hardware";
const POWER: [&str; 2] = ["tdp_w", "all_in_kw"];
/// Columns for people, which hold no price.
const REMARKS: [&str; 8] = ["", "note", "notes", "comment", "comments", "remark", "remarks", "source"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Prices {
    /// The ways to pay, such as `rental`. The first is the default.
    pub tiers: Vec<String>,
    pub rows: Vec<PriceRow>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PriceRow {
    /// From when it holds.
    pub date: Date,
    pub hardware: String,
    pub tdp_w: Option<f64>,
    /// For one GPU with its share of the host, the network and the cooling.
    pub all_in_kw: Option<f64>,
    /// By tier.
    pub dollars_per_gpu_hour: BTreeMap<String, f64>,
}

/// The prices of one tier on one date. The default has none.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Pricing {
    pub tier: Option<String>,
    pub by_hardware: BTreeMap<String, Price>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Price {
    pub date: Option<Date>,
    pub dollars_per_gpu_hour: Option<f64>,
    pub all_in_kw: Option<f64>,
}

impl Pricing {
    pub fn of(&self, hardware: &str) -> Price {
        self.by_hardware.get(hardware).copied().unwrap_or_default()
    }
}

impl Prices {
    pub fn built_in() -> Self {
        Self::parse(include_str!("prices.csv")).expect("the built-in table is sound")
    }

    pub fn read(path: &Path) -> Result<Self> {
        text::read(path).and_then(|text| Self::parse(&text)).map_err(|reason| Error::input(path.display(), reason))
    }

    /// Each chip gets its newest row up to `date`, which is today by default, or else its oldest.
    pub fn pricing(&self, tier: Option<&str>, date: Option<Date>) -> Result<Pricing> {
        let tier = match tier.map(column_name) {
            Some(tier) if !self.tiers.contains(&tier) => {
                return Err(Error::Refused(format!("no prices for {tier:?}; the tiers are {}", self.tiers.join(", "))));
            }
            chosen => chosen.or_else(|| self.tiers.first().cloned()),
        };
        let date = date.unwrap_or_else(|| Offset::UTC.to_datetime(Timestamp::now()).date());
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.sort_by_key(|row| row.date);
        let mut by_hardware = BTreeMap::new();
        for row in rows {
            if row.date <= date || !by_hardware.contains_key(&row.hardware) {
                let dollars_per_gpu_hour = tier.as_ref().and_then(|tier| row.dollars_per_gpu_hour.get(tier)).copied();
                let price = Price { date: Some(row.date), dollars_per_gpu_hour, all_in_kw: row.all_in_kw };
                by_hardware.insert(row.hardware.clone(), price);
            }
        }
        Ok(Pricing { tier, by_hardware })
    }

    /// The header and then each row, as [`Prices::read`] takes them.
    pub fn cells(&self) -> Vec<Vec<String>> {
        let header = [DATE, HARDWARE].into_iter().chain(POWER).map(str::to_owned).chain(self.tiers.iter().cloned());
        let line = |row: &PriceRow| {
            let dollars = self.tiers.iter().map(|tier| row.dollars_per_gpu_hour.get(tier).copied());
            let numbers = [row.tdp_w, row.all_in_kw].into_iter().chain(dollars);
            let numbers = numbers.map(|number| number.map(|number| number.to_string()).unwrap_or_default());
            [row.date.to_string(), row.hardware.clone()].into_iter().chain(numbers).collect()
        };
        [header.collect()].into_iter().chain(self.rows.iter().map(line)).collect()
    }

    fn parse(text: &str) -> Result<Self, String> {
        let (delimiter, header_line) = find_header(text)?;
        let mut records =
            records(text, delimiter).skip_while(|record| matches!(record, Ok((line, _)) if *line < header_line));
        let header: Vec<String> = records.next().ok_or("is empty")??.1.iter().map(column_name).collect();
        let is_fixed =
            |name: &str| [DATE, HARDWARE].contains(&name) || POWER.contains(&name) || REMARKS.contains(&name);
        let tiers: Vec<String> = header.iter().filter(|name| !is_fixed(name)).cloned().collect();
        if let Some(name) =
            header.iter().find(|&name| !name.is_empty() && header.iter().filter(|&n| n == name).count() > 1)
        {
            return Err(format!("line {header_line} names the column {name} twice; remove one"));
        }
        let records = records.collect::<Result<Vec<_>, _>>()?;
        let is_amount = |name: &String| tiers.contains(name) || POWER.contains(&name.as_str());
        let amounts =
            || records.iter().flat_map(|(_, record)| header.iter().zip(record).filter(|(name, _)| is_amount(name)));
        let has = |mark: char| amounts().any(|(_, cell)| cell.contains(mark));
        // Before three digits these may group thousands. Only a table with semicolons is sure to have decimal commas.
        let doubtful: &[char] = match (has('.'), has(',')) {
            (true, true) => &['.', ','],
            _ if delimiter == b';' => &['.'],
            _ => &[','],
        };
        let mut rows: Vec<PriceRow> = Vec::new();
        for (line, record) in records {
            if record.iter().all(str::is_empty) {
                continue;
            }
            let row = price_row(&header, &tiers, &record, doubtful).map_err(|fault| format!("line {line}: {fault}"))?;
            if rows.iter().any(|known| (known.date, &known.hardware) == (row.date, &row.hardware) && *known != row) {
                return Err(format!("line {line}: {} has two rows for {}; keep one", row.hardware, row.date));
            }
            rows.push(row);
        }
        if rows.is_empty() { Err("has a header and no rows".to_owned()) } else { Ok(Self { tiers, rows }) }
    }
}

/// Each with its line.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = Result<(u64, csv::StringRecord), String>> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    let records = builder.from_reader(text.as_bytes()).into_records();
    // The reader places a record where the one before it ended, which can be ahead of line breaks.
    let numbered = move |record: csv::StringRecord| {
        let (line, byte) = record.position().map_or((0, 0), |at| (at.line(), at.byte() as usize));
        let breaks = text.bytes().skip(byte).take_while(|byte| b"\r\n".contains(byte));
        (line + breaks.filter(|&byte| byte == b'\n').count() as u64, record)
    };
    let is_comment = |record: &csv::StringRecord| record.get(0).is_some_and(|cell| cell.starts_with('#'));
    records
        .filter(move |record| !record.as_ref().is_ok_and(is_comment))
        .map(move |record| record.map(numbered).map_err(|error| error.to_string()))
}

fn find_header(text: &str) -> Result<(u8, u64), String> {
    let is_header = |record: &csv::StringRecord| {
        [DATE, HARDWARE].iter().all(|name| record.iter().any(|cell| column_name(cell) == *name))
    };
    let find = |delimiter| records(text, delimiter).flatten().find(|(_, record)| is_header(record));
    let found = b",;\t|".iter().find_map(|&delimiter| Some((delimiter, find(delimiter)?.0)));
    found.ok_or_else(|| {
        "has no header with `date` and `hardware`; `tracemill results prices --csv` prints a table to start from".into()
    })
}

fn column_name(cell: &str) -> String {
    cell.trim().to_lowercase().replace([' ', '-'], "_")
}

fn price_row(
    header: &[String],
    tiers: &[String],
    record: &csv::StringRecord,
    doubtful_marks: &[char],
) -> Result<PriceRow, String> {
    if record.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
        return Err("it has more cells than the header; write decimals with a point".to_owned());
    }
    let cell = |name: &str| header.iter().position(|known| known == name).and_then(|at| record.get(at)).unwrap_or("");
    let amount =
        |name: &str| amount(cell(name), doubtful_marks).map_err(|fault| format!("{name} is {:?}, {fault}", cell(name)));
    let date = date(cell(DATE)).ok_or_else(|| format!("the date is {:?}; write it as 2026-08-13", cell(DATE)))?;
    if cell(HARDWARE).is_empty() {
        return Err("the hardware is empty; name the chip".to_owned());
    }
    let mut dollars_per_gpu_hour = BTreeMap::new();
    for tier in tiers {
        dollars_per_gpu_hour.extend(amount(tier)?.map(|dollars| (tier.clone(), dollars)));
    }
    let (hardware, tdp_w, all_in_kw) = (names::hardware(cell(HARDWARE)), amount(POWER[0])?, amount(POWER[1])?);
    Ok(PriceRow { date, hardware, tdp_w, all_in_kw, dollars_per_gpu_hour })
}

/// Also as a spreadsheet saves it, if that can mean only one day.
fn date(cell: &str) -> Option<Date> {
    let forms = ["%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y"];
    let readings = forms.iter().filter_map(|form| Date::strptime(form, cell).ok()).chain(cell.parse());
    let mut readings = readings.filter(|date| date.year() >= 1000);
    readings.next().filter(|&first| readings.all(|other| other == first))
}

fn amount(cell: &str, doubtful_marks: &[char]) -> Result<Option<f64>, &'static str> {
    let digits = cell.trim_matches(['$', ' ', '\u{a0}']);
    if ["", "-", "n/a", "na", "null"].contains(&digits.to_lowercase().as_str()) {
        return Ok(None);
    }
    if digits.split_once(doubtful_marks).is_some_and(|(whole, part)| part.len() == 3 && whole != "0") {
        return Err("which can be read in two ways; use one kind of decimal mark, and no grouping");
    }
    match digits.replace(',', ".").parse::<f64>() {
        Ok(amount) if amount.is_finite() && amount > 0.0 => Ok(Some(amount)),
        _ => Err("which is no number above 0; correct it, or leave it empty"),
    }
}
