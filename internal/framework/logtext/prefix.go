package logtext

import "bytes"

const byteOrderMark = "\uFEFF"

// cutPrefixes removes what CI services and launchers put before each line.
func cutPrefixes(text []byte) (rest []byte, rank int) {
	rank = NoRank
	for len(text) > 0 {
		n := 0
		switch first := text[0]; {
		case first == byteOrderMark[0] && hasPrefix(text, byteOrderMark):
			n = len(byteOrderMark)
		case isDigit(first):
			n = bareTimestamp(text)
		case first == '[':
			if n = bracketedTimestamp(text); n == 0 && rank == NoRank {
				n, rank = rankTag(text)
			}
		}
		if n == 0 {
			break
		}
		text = text[n:]
	}
	return text, rank
}

// bareTimestamp measures "2026-01-02T15:04:05.1234567Z " or Jenkins's "15:04:05 ".
func bareTimestamp(text []byte) int {
	n := timeLength(text)
	if n == 0 || n < len(text) && text[n] != ' ' {
		return 0
	}
	if n == len("15:04:05") && hasPrefix(text[n:], "  ") && !hasPrefix(text[n:], "     ") {
		// Jenkins's pipeline view sets the text off by two spaces, its plain view by one.
		return n + 2
	}
	return min(n+1, len(text))
}

// bracketedTimestamp measures "[2026-01-02T15:04:05Z] " and "[15:04:05] ".
func bracketedTimestamp(text []byte) int {
	n := 1 + timeLength(text[1:])
	if n == 1 || !hasPrefix(text[n:], "]") {
		return 0
	}
	return withSpace(text, n+1)
}

// timeLength measures a time of day with an optional date, fraction and zone.
func timeLength(text []byte) int {
	n := 0
	if fits(text, "0000-00-00T") || fits(text, "0000-00-00 ") {
		n = len("0000-00-00T")
	}
	if !fits(text[n:], "00:00:00") {
		return 0
	}
	n += len("00:00:00")
	if fits(text[n:], ".0") {
		_, digits := number(text[n+1:])
		n += 1 + digits
	}
	for _, zone := range [...]string{"Z", "+00:00", "-00:00", "+0000", "-0000", " UTC"} {
		if fits(text[n:], zone) {
			return n + len(zone)
		}
	}
	return n
}

// rankTag measures Open MPI's "[1,0]<stdout>:", MPICH's "[0] " and torchrun's
// "[rank0]:" or "[default0]:".
func rankTag(text []byte) (length, rank int) {
	if len(text) < 3 || text[1] == ' ' {
		return 0, NoRank
	}
	end := bytes.IndexByte(text[:min(len(text), 96)], ']')
	start := end
	for start > 0 && isDigit(text[start-1]) {
		start--
	}
	if start == end || end-start > 6 {
		return 0, NoRank
	}
	rank, _ = number(text[start:end])
	label, after := string(text[1:start]), text[end+1:]
	switch {
	case hasPrefix(after, "<stdout>:"), hasPrefix(after, "<stderr>:"):
		length = end + 1 + len("<stdout>:")
		if bytes.IndexByte(text[:end], '@') >= 0 { // Open MPI 5 names the job and adds a space.
			length = withSpace(text, length)
		}
		return length, rank
	case label == "" && (len(after) == 0 || after[0] == ' '):
		return withSpace(text, end+1), rank
	case label == "rank" && hasPrefix(after, ":"):
		return withSpace(text, end+2), rank
	case label == "default" && hasPrefix(after, ":"):
		return end + 2, rank
	}
	return 0, NoRank
}

// cutCommand reads the notes of GitHub Actions. A problem matcher puts "##[error]"
// before a line that the tests printed.
func cutCommand(text []byte) ([]byte, Boundary) {
	if !hasPrefix(text, "##[") {
		return text, 0
	}
	if hasPrefix(text, "##[group]Run ") {
		return text, StepEnded
	}
	message, ok := bytes.CutPrefix(text, []byte("##[error]"))
	switch {
	case !ok:
		return bytes.TrimPrefix(text, []byte("##[warning]")), 0
	case hasPrefix(message, "Process completed with exit code 124."), hasPrefix(message, "The operation was canceled"),
		hasPrefix(message, "The action ") && bytes.Contains(message, []byte("has timed out")),
		hasPrefix(message, "The job ") && bytes.Contains(message, []byte("exceeded the maximum execution time")):
		return text, StepTimedOut
	case hasPrefix(message, "Process completed with exit code"):
		return text, StepEnded
	}
	return message, 0
}

// fits says whether text starts like the pattern, in which 0 stands for any digit.
func fits(text []byte, pattern string) bool {
	if len(text) < len(pattern) {
		return false
	}
	for i := range len(pattern) {
		if text[i] != pattern[i] && (pattern[i] != '0' || !isDigit(text[i])) {
			return false
		}
	}
	return true
}

func number(text []byte) (value, digits int) {
	for digits < len(text) && isDigit(text[digits]) {
		value = 10*value + int(text[digits]-'0')
		digits++
	}
	return value, digits
}

func withSpace(text []byte, n int) int {
	if n < len(text) && text[n] == ' ' {
		return n + 1
	}
	return n
}

func isDigit(b byte) bool { return b >= '0' && b <= '9' }
