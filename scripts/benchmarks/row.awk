# Reads "CONTENDER MEDIAN" lines and prints a row's cells, one a line: the medians, tern's speed
# over the best peer's and the floor's, and the target. See `row` in tables.sh for the variables.

function known(x) {
	return x ~ /^-?[0-9]/
}

function shown(x) {
	if (!known(x))
		return x
	return sprintf(x >= 100 ? "%.0f" : x >= 10 ? "%.1f" : x >= 0.1 || x == 0 ? "%.2f" : "%.4f", x)
}

function speedup(other) {
	if (better == "plain" || !known(figure["tern"]) || !known(other) || other * figure["tern"] == 0)
		return "-"
	return better == "lower" ? other / figure["tern"] : figure["tern"] / other
}

function verdict(x) {
	if (figure["tern"] == "failed")
		return ": MISSED"
	if (!known(x))
		return ""
	return (basis == "max" ? x <= limit : x >= limit) ? ": met" : ": MISSED"
}

{
	figure[$1] = $2
	if ($1 == "encrypted" && !("tern" in figure))
		figure["tern"] = $2
	print shown($2)
	if ($1 ~ /^(rxd|cubic|bbr)$/ && known($2))
		if (best == "" || (better == "lower" ? $2 < best : $2 > best))
			best = $2
}

END {
	ratio["peer"] = speedup(best)
	ratio["floor"] = speedup(figure["floor"])
	print shown(ratio["peer"])
	print shown(ratio["floor"])
	if (basis in ratio)
		print limit " x " basis verdict(ratio[basis])
	else if (basis != "")
		print (basis == "max" ? "at most " : "at least ") limit verdict(figure["tern"])
	else
		print ""
}
