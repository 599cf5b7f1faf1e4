//! A [`Sheet`] of running totals: one row of figures for each combination of day, agent, model, phase, unit and session.

use std::array;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::sum::Figures;
use crate::store::StoreError;

pub const COLUMNS: usize = 6;

/// What a row's names are, in their order.
#[derive(Clone, Copy)]
pub enum Column {
    Day,
    Agent,
    Model,
    Phase,
    Unit,
    Session,
}

/// Each name is held once, so that summing a sheet takes no comparison of text.
#[derive(Default, Serialize, Deserialize)]
pub struct Sheet<'a> {
    #[serde(borrow)]
    pub names: [Vec<&'a str>; COLUMNS],
    /// Each has an index into each column's names.
    pub rows: Vec<([u32; COLUMNS], Figures)>,
}

impl<'a> Sheet<'a> {
    /// Rows with the same names become one.
    pub fn of(rows: impl IntoIterator<Item = ([&'a str; COLUMNS], Figures)>) -> Self {
        let mut sheet = Self::default();
        let (mut indexes, mut places) = (<[FxHashMap<&str, u32>; COLUMNS]>::default(), FxHashMap::default());
        for (names, figures) in rows {
            let cell = array::from_fn(|column| {
                *indexes[column].entry(names[column]).or_insert_with(|| {
                    sheet.names[column].push(names[column]);
                    sheet.names[column].len() as u32 - 1
                })
            });
            let place = *places.entry(cell).or_insert_with(|| {
                sheet.rows.push((cell, Figures::default()));
                sheet.rows.len() - 1
            });
            sheet.rows[place].1 += &figures;
        }
        sheet.rows.retain(|(_, figures)| !figures.is_zero());
        sheet
    }

    pub fn into_rows(self) -> impl Iterator<Item = ([&'a str; COLUMNS], Figures)> {
        let named = move |cell: [u32; COLUMNS]| array::from_fn(|column| self.names[column][cell[column] as usize]);
        self.rows.into_iter().map(move |(cell, figures)| (named(cell), figures))
    }

    pub fn pack(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("names and numbers can be packed")
    }

    pub fn unpack(bytes: &'a [u8]) -> Result<Self, StoreError> {
        let is_whole = |sheet: &Self| {
            let has_names =
                |cell: &[u32]| cell.iter().zip(&sheet.names).all(|(at, names)| (*at as usize) < names.len());
            sheet.rows.iter().all(|(cell, _)| has_names(cell))
        };
        postcard::from_bytes(bytes).ok().filter(is_whole).ok_or_else(|| StoreError::Record("the running totals".into()))
    }
}
