//! Prices, context windows, capabilities, money, usage and token counts.
