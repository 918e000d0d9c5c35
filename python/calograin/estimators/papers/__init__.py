"""The methods of the two papers that calograin implements, as their authors describe them."""
