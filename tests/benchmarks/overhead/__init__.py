"""What dispatching itself costs, on API servers with nothing behind them."""
