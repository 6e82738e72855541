use super::*;

fn rendering(template: &str, vars: &str) -> Repo {
    Repo::entry(&format!("template: t/app.yaml.j2\ntemplate_vars: {vars}"))
        .with("t/app.yaml.j2", template)
}

#[test]
fn variables_print_as_they_were_typed() {
    let template = format!(
        "# {{{{ all | join(' ') }}}} {{{{ on }}}} {{{{ sceptre_user_data.n + 1 }}}}\n\
         {{% for k, v in map.items() %}}# {{{{ k.upper() }}}}={{{{ v | tojson }}}}\n{{% endfor %}}{QUEUE}"
    );
    let vars = "{all: [012, 1.10, 1.5, no, 1e3, '<a>'], on: true, n: 2, map: {a: '3', b: 3}}";
    let body = rendering(&template, vars).package().body;
    assert!(body.starts_with("# 012 1.10 1.5 no 1e3 <a> true 3\n# A=\"3\"\n# B=3\n"), "{body}");
}

#[test]
fn each_instance_gets_its_own_rendering() {
    let repo = Repo::config(
        "  t:\n    for_each: tenants/*\n    cloudformation:\n      template: t.j2\n      \
         template_vars: {id: '${{ each.key }}'}",
    );
    let template =
        declaring("{{ id }}: {Type: String, Default: ''}\nP: {Type: Number, Default: {{ id }}}");
    let repo = repo.with("t.j2", template).with("tenants/1/x", "").with("tenants/b/x", "");
    repo.refused("t.j2 (rendered):3:3: the default of the parameter `P` must be a number");
}

#[test]
fn included_files_are_read_and_count_in_the_digest() {
    let template = "{% import 'lib/m.j2' as m %}{% include 'gone' ignore missing %}{{ m.all() }}";
    let repo = rendering(template, "{}")
        .with("t/lib/m.j2", "{% macro all() %}{% include '../queue.yaml' %}{% endmacro %}")
        .with("queue.yaml", QUEUE);
    assert_eq!(repo.package().body, QUEUE.trim_end());
    let changed = repo.clone().with("queue.yaml", format!("{QUEUE}# more"));
    assert_ne!(repo.instance().source, changed.instance().source);
}

#[test]
fn a_failed_rendering_names_its_cause() {
    let doubling = "{% set s = namespace(t='x') %}{% for i in range(60) %}\
                    {% set s.t = s.t ~ s.t %}{% endfor %}";
    for (template, cause) in [
        ("a\n{{ size }}", "t/app.yaml.j2:2:1: the template cannot be rendered: undefined value"),
        ("{% if %}", "syntax error"),
        ("{% include 'part.j2' %}", "t/part.j2:2:1: the template cannot be rendered"),
        ("{% include 'prat.j2' %}", "Did you mean `t/part.j2`?"),
        ("{% include '../../x' %}", "leaves the repository"),
        ("{% include 'app.yaml.j2' %}", "recursion limit"),
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "steps"),
        (doubling, "steps"),
        ("{{ 'x' * 2000000 }}", "over the limit of 1 MB"),
    ] {
        rendering(template, "{}").with("t/part.j2", "\n{{ gone }}").refused(cause);
    }
}
