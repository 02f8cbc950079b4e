"""Tables, the chart and the benchmarks page of the manual."""
