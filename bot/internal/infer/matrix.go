package infer

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Bounds on a matrix. GitHub runs 256 combinations, but counts them after `exclude`.
const (
	maxCombinations = 4096
	maxCells        = 64
	maxNesting      = 3
)

// matrix holds the combinations that the workflow file spells out, excluded ones among them.
type matrix struct {
	present      bool
	combinations []combination
}

type cell struct{ key, value string }

// combination holds the values of one job in the order of its name. A key of a nested value has dots.
type combination struct {
	cells []cell
	// added is what `include` has put on top.
	added []cell
}

func (m *matrix) UnmarshalYAML(node *yaml.Node) error {
	m.present = true
	var includes []*yaml.Node
	var product []combination
	for key, list := range entries(node) {
		switch {
		case key == "exclude":
		case list.Kind != yaml.SequenceNode, len(list.Content)*max(len(product), 1) > maxCombinations:
			return nil // an expression makes it, so only the log can tell its values
		case key == "include":
			includes = list.Content
		default:
			product = multiply(product, key, list.Content)
		}
	}
	m.combinations = product
	for _, include := range includes {
		m.include(len(product), flatten(nil, "matrix", include, 0))
	}
	return nil
}

func multiply(product []combination, key string, options []*yaml.Node) []combination {
	if product == nil {
		product = []combination{{}}
	}
	var wider []combination
	for _, c := range product {
		for _, option := range options {
			wider = append(wider, combination{cells: flatten(slices.Clone(c.cells), "matrix."+key, option, 1)})
		}
	}
	return wider
}

// include extends each of the first combinations that it does not contradict, or else is one itself.
func (m *matrix) include(originals int, cells []cell) {
	extended := false
	for i := range m.combinations[:originals] {
		c := &m.combinations[i]
		contradicts := func(given cell) bool {
			return slices.ContainsFunc(c.cells, func(own cell) bool { return own.key == given.key && own.value != given.value })
		}
		if slices.ContainsFunc(cells, contradicts) {
			continue
		}
		extended = true
		for _, given := range cells {
			if !slices.Contains(c.cells, given) && len(c.added) < maxCells {
				c.added = append(c.added, given)
			}
		}
	}
	if !extended {
		m.combinations = append(m.combinations, combination{cells: cells})
	}
}

func flatten(cells []cell, key string, node *yaml.Node, depth int) []cell {
	if node = resolved(node); node.Kind == yaml.ScalarNode && len(cells) < maxCells {
		return append(cells, cell{strings.ToLower(key), node.Value})
	}
	if depth < maxNesting && len(node.Content) <= maxCells {
		for name, value := range entries(node) {
			cells = flatten(cells, key+"."+name, value, depth+1)
		}
	}
	return cells
}

func resolved(node *yaml.Node) *yaml.Node {
	if node.Alias != nil {
		return node.Alias
	}
	return node
}

// entries yields the pairs of a mapping in their order, and nothing for any other node.
func entries(node *yaml.Node) func(func(string, *yaml.Node) bool) {
	return func(yield func(string, *yaml.Node) bool) {
		for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
			if !yield(node.Content[i].Value, resolved(node.Content[i+1])) {
				return
			}
		}
	}
}

// values returns what all the combinations with the given name agree on. source is the job's `name`, or its id.
func (m matrix) values(source, name string) scope {
	var agreed scope
	for _, c := range m.combinations {
		own := c.scope()
		if !c.named(own, source, name) {
			continue
		}
		if agreed == nil {
			agreed = own
		}
		maps.DeleteFunc(agreed, func(key, value string) bool { return own[key] != value || strings.Contains(value, "${{") })
	}
	return agreed
}

func (c combination) scope() scope {
	own := scope{}
	for _, cell := range slices.Concat(c.cells, c.added) {
		own[cell.key] = cell.value
	}
	return own
}

func (c combination) named(own scope, source, name string) bool {
	if filled, _ := own.fill(source); filled != source {
		return newTemplate(filled).names(name)
	}
	return newTemplate(source+suffix(c.cells)).names(name) || newTemplate(source+suffix(slices.Concat(c.cells, c.added))).names(name)
}

// suffix is what GitHub adds to a name that does not use the matrix itself.
func suffix(cells []cell) string {
	var texts []string
	for _, cell := range cells {
		if cell.value != "" {
			texts = append(texts, cell.value)
		}
	}
	return " (" + strings.Join(texts, ", ") + ")"
}
