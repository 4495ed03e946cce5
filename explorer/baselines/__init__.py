"""Baseline models to train and compare against."""
