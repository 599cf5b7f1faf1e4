//! Reading a project's .sf/ folder.
