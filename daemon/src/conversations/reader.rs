//! Reading a request that a user hands in.

use std::sync::Arc;

use forge_models::{Model, Tokens};
use forge_wire::{Format, Request};

use crate::error::Error;
use crate::projects::{Project, Settings};

/// Reads requests, and finds the model of each.
#[derive(Clone)]
pub struct Reader {
    pub settings: Arc<Settings>,
    pub format: Option<Format>,
    /// For a request that names none.
    model: Option<String>,
    /// In place of the model's.
    pub window: Option<Tokens>,
}

impl Reader {
    pub fn new(project: &Project, format: Option<&str>, model: Option<String>) -> Result<Self, Error> {
        let format = format.map(str::parse).transpose().map_err(Error::invalid)?;
        Ok(Self { settings: project.settings(), format, model, window: None })
    }

    pub fn read<'b>(&self, body: &'b [u8], format: Option<Format>) -> Result<(Request<'b>, Model), Error> {
        let request = Request::parse(body, format).map_err(Error::invalid)?;
        let named = request.model();
        let mut model = self.settings.catalog.model(named.as_deref().or(self.model.as_deref()).unwrap_or_default());
        model.window = self.window.or(model.window);
        // With no model to go by, thinking may be bound, and a request is valid without it either way.
        model.binds_thinking |= model.id.is_empty() && request.format() != Format::Responses;
        Ok((request, model))
    }
}
