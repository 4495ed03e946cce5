"""What the maps on the Map and Explore tabs are built from."""
