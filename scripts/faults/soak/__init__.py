"""Mixed jobs under churn for a long time, to show that nothing leaks."""
