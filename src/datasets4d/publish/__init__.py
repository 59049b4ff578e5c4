"""The hub package: Parquet rows of references and previews, and the card that describes them."""
