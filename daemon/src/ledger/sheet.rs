//! A [`Sheet`] of running totals: a sum for each combination of names. Reports read nothing else.

use std::array;
use std::iter::zip;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::sum::Parts;
use super::{By, Sum};
use crate::store::StoreError;

/// There is a column for each [`By`], in its order, up to the day.
pub const COLUMNS: usize = By::Day as usize + 1;

/// Each name is held once, so that summing a sheet takes no comparison of text.
#[derive(Default, Serialize, Deserialize)]
pub struct Sheet<'a> {
    #[serde(borrow)]
    pub names: [Vec<&'a str>; COLUMNS],
    /// An index into each column's names, and the sum.
    pub rows: Vec<([u32; COLUMNS], Parts)>,
}

impl<'a> Sheet<'a> {
    /// Rows with the same names become one.
    pub fn of(rows: impl IntoIterator<Item = ([&'a str; COLUMNS], Sum)>) -> Self {
        let mut names = <[Vec<&str>; COLUMNS]>::default();
        let (mut indexes, mut sums) = (<[FxHashMap<&str, u32>; COLUMNS]>::default(), FxHashMap::<_, Sum>::default());
        for (row, sum) in rows {
            let cell = array::from_fn(|column| {
                *indexes[column].entry(row[column]).or_insert_with(|| {
                    names[column].push(row[column]);
                    names[column].len() as u32 - 1
                })
            });
            *sums.entry(cell).or_default() += sum;
        }
        let rows = sums.into_iter().filter(|(_, sum)| !sum.is_zero()).map(|(cell, sum)| (cell, sum.parts()));
        Self { names, rows: rows.collect() }
    }

    pub fn into_rows(self) -> impl Iterator<Item = ([&'a str; COLUMNS], Sum)> {
        let named = move |cell: [u32; COLUMNS]| array::from_fn(|column| self.names[column][cell[column] as usize]);
        self.rows.into_iter().map(move |(cell, parts)| (named(cell), Sum::of_parts(parts)))
    }

    pub fn pack(&self) -> Arc<[u8]> {
        postcard::to_allocvec(self).expect("names and numbers can be packed").into()
    }

    pub fn unpack(bytes: &'a [u8]) -> Result<Self, StoreError> {
        let is_whole = |sheet: &Self| {
            sheet.rows.iter().all(|(cell, _)| zip(cell, &sheet.names).all(|(at, names)| (*at as usize) < names.len()))
        };
        postcard::from_bytes(bytes).ok().filter(is_whole).ok_or_else(|| StoreError::Record("the running totals".into()))
    }
}
