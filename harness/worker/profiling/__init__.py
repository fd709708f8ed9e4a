"""What floors and profiles are made from: counted work, a card's speeds, and traces."""
