"""The compact instance model: light heads on a frozen DINOv2, which read how alike its tokens are."""
