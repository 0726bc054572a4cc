"""The real-data study: whether intervals and p-values hold on public tables."""
