mod authors;
mod notes;
mod recall;
mod talk;
