//! A server's Prometheus metrics: scraping them during a run, and their export.
