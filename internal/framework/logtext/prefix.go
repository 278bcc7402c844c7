package logtext

import "bytes"

const byteOrderMark = "\uFEFF"

// cutPrefixes removes what CI services and launchers put before each line.
func (s *Splitter) cutPrefixes(text []byte) (rest []byte, rank int) {
	text, rank = text[jobAndStep(text):], NoRank
	for len(text) > 0 {
		n := 0
		switch first := text[0]; {
		case first == byteOrderMark[0] && hasPrefix(text, byteOrderMark):
			n = len(byteOrderMark)
		case isDigit(first):
			if n = s.bareTimestamp(text); n == 0 && rank == NoRank {
				n, rank = s.slurmLabel(text)
			}
		case first == ' ' && rank == NoRank && (s.labelled || hasPrefix(text, " 0: ")):
			n, rank = s.slurmLabel(text)
		case first == '#':
			n = buildStep(text)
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
func (s *Splitter) bareTimestamp(text []byte) int {
	n := timeLength(text)
	if n == 0 || n < len(text) && text[n] != ' ' {
		return 0
	}
	if n == len("15:04:05") && len(text) > n+1 {
		// Jenkins's pipeline view sets the text off by two spaces, its plain view by one.
		if s.oneSpace = s.oneSpace || text[n+1] != ' '; !s.oneSpace {
			return n + 2
		}
	}
	return min(n+1, len(text))
}

// jobAndStep measures the two columns that `gh run view --log` puts before the timestamp.
func jobAndStep(text []byte) int {
	n := 0
	for range 2 {
		tab := bytes.IndexByte(text[n:], '\t')
		if tab <= 0 {
			return 0
		}
		n += tab + 1
	}
	if !fits(bytes.TrimPrefix(text[n:], []byte(byteOrderMark)), "0000-00-00T00:00:00.0000000Z") {
		return 0
	}
	return n
}

// buildStep measures the "#12 3.456 " of docker build.
func buildStep(text []byte) int {
	n := 1
	for _, separator := range []byte(" . ") {
		_, digits := number(text[n:])
		if n += digits; digits == 0 || n == len(text) || text[n] != separator {
			return 0
		}
		n++
	}
	return n
}

// slurmLabel measures the "3: " of srun --label. CTest marks its tests' output alike,
// but from 1, so labels count only once rank 0 has started a test framework.
func (s *Splitter) slurmLabel(text []byte) (length, rank int) {
	padding := len(text) - len(bytes.TrimLeft(text, " "))
	rank, digits := number(text[padding:])
	if length = padding + digits; digits == 0 || length > 5 || !hasPrefix(text[length:], ": ") && string(text[length:]) != ":" {
		return 0, NoRank
	}
	length = withSpace(text, length+1)
	opens := hasPrefix(text[length:], "[==========]") || hasPrefix(text[length:], "Running main()") || hasPrefix(text[length:], "=====")
	if s.labelled = s.labelled || rank == 0 && opens; !s.labelled {
		return 0, NoRank
	}
	return length, rank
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
		return withSpace(text, end+2), NoRank // PyTorch marks only tracebacks so.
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
