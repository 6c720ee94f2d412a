"""Pack a forecaster into a folder that predicts with no network, and with wayfan not installed."""
