//! A [`Sheet`] of running totals: a sum for each combination of day, agent, model, phase, unit, session and branch.

use std::array;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Sum;
use crate::store::StoreError;

pub const COLUMNS: usize = 7;

/// What a row's names are, in their order.
#[derive(Clone, Copy)]
pub enum Column {
    Day,
    Agent,
    Model,
    Phase,
    Unit,
    Session,
    Branch,
}

/// Each name is held once, so that summing a sheet takes no comparison of text.
#[derive(Default, Serialize, Deserialize)]
pub struct Sheet<'a> {
    #[serde(borrow)]
    pub names: [Vec<&'a str>; COLUMNS],
    pub rows: Vec<Line>,
}

#[derive(Serialize, Deserialize)]
pub struct Line {
    /// An index into each column's names.
    pub cell: [u32; COLUMNS],
    #[serde(serialize_with = "pack_sum", deserialize_with = "unpack_sum")]
    pub sum: Sum,
}

fn pack_sum<S: Serializer>(sum: &Sum, into: S) -> Result<S::Ok, S::Error> {
    sum.parts().serialize(into)
}

fn unpack_sum<'de, D: Deserializer<'de>>(from: D) -> Result<Sum, D::Error> {
    Deserialize::deserialize(from).map(Sum::of_parts)
}

impl<'a> Sheet<'a> {
    /// Rows with the same names become one.
    pub fn of(rows: impl IntoIterator<Item = ([&'a str; COLUMNS], Sum)>) -> Self {
        let mut sheet = Self::default();
        let (mut indexes, mut places) = (<[FxHashMap<&str, u32>; COLUMNS]>::default(), FxHashMap::default());
        for (names, sum) in rows {
            let cell = array::from_fn(|column| {
                *indexes[column].entry(names[column]).or_insert_with(|| {
                    sheet.names[column].push(names[column]);
                    sheet.names[column].len() as u32 - 1
                })
            });
            let place = *places.entry(cell).or_insert_with(|| {
                sheet.rows.push(Line { cell, sum: Sum::default() });
                sheet.rows.len() - 1
            });
            sheet.rows[place].sum += sum;
        }
        sheet.rows.retain(|row| !row.sum.is_zero());
        sheet
    }

    pub fn into_rows(self) -> impl Iterator<Item = ([&'a str; COLUMNS], Sum)> {
        let named = move |cell: [u32; COLUMNS]| array::from_fn(|column| self.names[column][cell[column] as usize]);
        self.rows.into_iter().map(move |Line { cell, sum }| (named(cell), sum))
    }

    pub fn pack(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("names and numbers can be packed")
    }

    pub fn unpack(bytes: &'a [u8]) -> Result<Self, StoreError> {
        let is_whole = |sheet: &Self| {
            let has_names =
                |cell: &[u32]| cell.iter().zip(&sheet.names).all(|(at, names)| (*at as usize) < names.len());
            sheet.rows.iter().all(|row| has_names(&row.cell))
        };
        postcard::from_bytes(bytes).ok().filter(is_whole).ok_or_else(|| StoreError::Record("the running totals".into()))
    }
}
