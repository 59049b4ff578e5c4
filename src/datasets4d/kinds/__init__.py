"""What an array means, and so how it is cut, resized, flipped, batched and coloured."""
