package report

import (
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxURLBytes = 1000

var colourCode = regexp.MustCompile(`\x1b\[[0-9;]*[mK]`)

// unprintable covers what a terminal obeys and what reorders or hides text.
func unprintable(r rune) bool {
	return r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp))
}

// printable drops colours and spells out every other control character.
func printable(text string) string {
	text = strings.ReplaceAll(colourCode.ReplaceAllString(text, ""), "\r\n", "\n")
	var b strings.Builder
	for _, r := range text {
		if unprintable(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

var lineBreaks = strings.NewReplacer("\n", `\n`, "\t", " ")

func oneLine(text string) string { return lineBreaks.Replace(printable(text)) }

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return strings.TrimSpace(oneLine(line))
}

func head(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	for bytes > 0 && !utf8.RuneStart(text[bytes]) {
		bytes--
	}
	return text[:max(bytes, 0)]
}

func tail(text string, bytes int) string {
	start := max(len(text)-bytes, 0)
	for start < len(text) && !utf8.RuneStart(text[start]) {
		start++
	}
	return text[start:]
}

const ellipsis = "…"

func clip(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return head(text, bytes-len(ellipsis)) + ellipsis
}

// clipMiddle keeps both ends, since test names differ at either.
func clipMiddle(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	half := (bytes - len(ellipsis)) / 2
	return head(text, half) + ellipsis + tail(text, half)
}

// clipLines keeps the first and last lines of output, where frameworks put the error.
func clipLines(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	first, last := head(text, bytes/2), tail(text, bytes/2)
	if at := strings.LastIndexByte(first, '\n'); at > 0 {
		first = first[:at]
	}
	if _, whole, found := strings.Cut(last, "\n"); found {
		last = whole
	}
	return first + "\n" + ellipsis + "\n" + last
}

// unmarked breaks HTML comments even in code, since a hidden marker is looked for in a comment's source.
func unmarked(text string) string { return strings.ReplaceAll(text, "<!--", `<\!--`) }

// backticks returns a run longer than any in the text.
func backticks(text string, least int) string {
	run := 0
	for _, c := range []byte(text) {
		if run++; c != '`' {
			run = 0
		}
		least = max(least, run+1)
	}
	return strings.Repeat("`", least)
}

// Renderers disagree on whether a pipe after two backslashes ends a table cell.
var backslashedPipe = strings.NewReplacer(`\|`, `\ |`)

func codeSpan(text string) string {
	text = backslashedPipe.Replace(unmarked(text))
	ticks := backticks(text, 1)
	if len(ticks) > 1 || strings.HasSuffix(text, `\`) {
		text = " " + text + " "
	}
	return ticks + text + ticks
}

// GitHub's parser counts a fence's length only up to 255.
var endlessBackticks = regexp.MustCompile("`{32,}")

func fenceable(text string) string {
	return endlessBackticks.ReplaceAllLiteralString(unmarked(printable(text)), "```"+ellipsis)
}

func fence(language, text string) string {
	text = fenceable(text)
	ticks := backticks(text, 3)
	return ticks + language + "\n" + text + "\n" + ticks + "\n\n"
}

// safeURL returns a web address or a path that cannot end a Markdown link, or "".
func safeURL(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "" && parsed.Scheme != "http" && parsed.Scheme != "https" {
		return ""
	}
	var b strings.Builder
	for _, c := range []byte(address) {
		if c <= ' ' || c > '~' || strings.IndexByte("()<>[]\\|`\"'", c) >= 0 {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	if b.Len() > maxURLBytes {
		return ""
	}
	return b.String()
}
