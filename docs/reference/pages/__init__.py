"""A module for each reference page. Its `blocks` yields the headings, paragraphs and tables."""
