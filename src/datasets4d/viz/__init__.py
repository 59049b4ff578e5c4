"""Pictures of a case: contact sheets, videos, 3D recordings and a hub package's previews."""
