"""Pictures of a case: contact sheets, videos and a hub package's previews."""
