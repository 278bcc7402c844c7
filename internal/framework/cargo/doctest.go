package cargo

import (
	"slices"
	"strings"
)

// docFilters selects doc tests such as "src/lib.rs - add (line 2)" among all.
// rustdoc splits its arguments at spaces, so no filter can be a whole name. Each
// test is selected by its rarest word, and others that have it are skipped by a
// word of their own. One that has no such word runs too, in a process of its own.
func docFilters(chosen, all []string) []string {
	others := slices.DeleteFunc(slices.Clone(all), func(other string) bool { return slices.Contains(chosen, other) })
	var filters, skips []string
	for _, testName := range chosen {
		best, least := "", len(others)+1
		for _, word := range docWords(testName) {
			if extra := countUnskippable(word, others, chosen); extra < least {
				best, least = word, extra
			}
			if least == 0 {
				break
			}
		}
		if !slices.Contains(filters, best) {
			filters = append(filters, best)
		}
	}
	for _, other := range others {
		if !containsAny(other, filters) {
			continue
		}
		if word := skipWord(other, chosen); word != "" && !slices.Contains(skips, "--skip="+word) {
			skips = append(skips, "--skip="+word)
		}
	}
	return append(filters, skips...)
}

// docWords returns the words that can be filters: the item, the line, then the file.
func docWords(testName string) []string {
	words := slices.DeleteFunc(strings.Fields(testName), func(word string) bool { return word[0] == '-' || word == "(line" })
	if len(words) == 0 {
		return nil
	}
	return append(words[1:], words[0])
}

func countUnskippable(word string, others, chosen []string) int {
	count := 0
	for _, other := range others {
		if strings.Contains(other, word) && skipWord(other, chosen) == "" {
			count++
		}
	}
	return count
}

// skipWord returns a word of a test that no chosen test contains, or "".
func skipWord(testName string, chosen []string) string {
	for _, word := range docWords(testName) {
		if !slices.ContainsFunc(chosen, func(kept string) bool { return strings.Contains(kept, word) }) {
			return word
		}
	}
	return ""
}

func containsAny(text string, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}
