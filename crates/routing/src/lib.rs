//! Classifying units, learning from outcomes and choosing a model.
