package pipeline

import (
	"cmp"
	"slices"

	"github.com/trailhook/trailhook/internal/mapping"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// trailName returns the name under which a TABLE writes a source table.
func trailName(rule *ast.Rule, source change.Name) change.Name {
	if rule.Target == nil {
		return source
	}
	target := mapping.TargetOf(rule, source)
	return change.Name{Schema: cmp.Or(target.Schema.Text, source.Schema), Table: target.Name.Text}
}

// inTrail returns a table's name in a plan's trail, and the statement that puts it there if one does.
func (r *Router) inTrail(plan *mapping.Plan, name change.Name) (change.Name, *ast.Rule) {
	for _, rule := range r.Rules(name) {
		if rule.Trail == plan.Rule.Trail {
			return trailName(rule, name), rule
		}
	}
	return name, nil
}

// Export completes a TABLE's output for a reader of its trail: with the default schema, and the cascades under their names there.
func (r *Router) Export(plan *mapping.Plan) {
	output := *plan.Output
	output.DefaultSchema, output.Cascades, plan.Output = r.schema, nil, &output
	for _, cascade := range plan.Source.Cascades {
		var rule *ast.Rule
		cascade.Parent, _ = r.inTrail(plan, cascade.Parent)
		if cascade.Child, rule = r.inTrail(plan, cascade.Child); rule != nil && rule.Ignored&ast.OnDelete != 0 && cascade.OnDelete == change.Follow {
			cascade.OnDelete = ""
		}
		output.Cascades = append(output.Cascades, cascade)
	}
}

// ExportDesign returns what holds of a source's design for the rows that a TABLE writes.
func (r *Router) ExportDesign(plan *mapping.Plan, source *change.Design) *change.Design {
	design := *source
	design.Columns = slices.DeleteFunc(slices.Clone(source.Columns), func(c change.ColumnDesign) bool {
		return !plan.Carries(c.Name) && !slices.Contains(plan.Output.Computed, c.Name)
	})
	design.Partial, design.ForeignKeys = len(design.Columns) < len(source.Columns), nil
	for _, key := range source.ForeignKeys {
		var rule *ast.Rule
		key.Parent, rule = r.inTrail(plan, key.Parent)
		if rule == nil || rule.Filters != nil || rule.Ignored|plan.Rule.Ignored != 0 {
			design.Omitted = append(slices.Clip(design.Omitted), "foreign key "+key.Name+", since the trail does not have all of its rows")
		} else {
			design.ForeignKeys = append(design.ForeignKeys, key)
		}
	}
	return &design
}
