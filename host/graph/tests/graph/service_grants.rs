use plane_graph::grants::{Grants, Service, ServiceGrant};
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

const NAMES: [(Service, &str); 12] = {
    use Service::{Mail, Model, Tool};
    [
        (Model, "*"),
        (Model, "default"),
        (Model, "git"),
        (Tool, "*"),
        (Tool, "git"),
        (Tool, "git/log"),
        (Tool, "git/push"),
        (Tool, "github/log"),
        (Mail, "@a.test"),
        (Mail, "x@a.test"),
        (Mail, "x@b.a.test"),
        (Mail, "*"),
    ]
};

fn granting(given: impl IntoIterator<Item = ((Service, &'static str), bool)>) -> Grants {
    let services = given.into_iter().map(|((service, name), ask)| ServiceGrant::parse(service, name, ask).unwrap());
    Grants { services: services.collect(), ..Grants::default() }
}

#[test]
fn a_name_covers_whole_parts_only() {
    let grants = granting([((Service::Tool, "git"), false), ((Service::Mail, "*@A.test"), false)]);
    let allowed = NAMES.into_iter().filter(|&(service, name)| grants.service_access(service, name).is_ok());
    assert_eq!(Vec::from_iter(allowed.map(|it| it.1)), ["git", "git/log", "git/push", "x@a.test"]);
}

#[test]
fn a_step_that_keeps_another_name_for_a_model_keeps_the_asks() {
    let given = granting([((Service::Model, "*"), false), ((Service::Model, "gpt-5"), true)]);
    let narrowed =
        ["model=*", "model=openai/gpt-5"].iter().fold(given, |it, keep| it.narrow(&[keep.to_string()]).unwrap());
    let narrowed = narrowed.narrow(&["model=*".into()]).unwrap();
    assert_eq!(narrowed.service_access(Service::Model, "openai/gpt-5").unwrap().asked_as, ["gpt-5"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn narrowing_is_an_intersection_that_keeps_each_ask(
        given in vec((select(&NAMES[..]), any::<bool>()), 0..6),
        kept in vec(select(&NAMES[..]), 0..6),
    ) {
        let (given, listed) = (granting(given), granting(kept.iter().map(|&name| (name, false))));
        let keep = Vec::from_iter(kept.iter().map(|(service, name)| format!("{}={name}", service.key())));
        let narrowed = given.narrow(&keep).unwrap();
        for (service, name) in NAMES {
            let asks = |grants: &Grants| grants.service_access(service, name).ok().map(|grant| grant.ask);
            prop_assert_eq!(asks(&narrowed), asks(&listed).and(asks(&given)), "{}", name);
        }
    }

    #[test]
    fn a_grant_reads_back_from_its_flag(service in select(&Service::ALL[..]), text in "[a-c@/*.: ]{0,9}(; (ask|once|network|x))?") {
        if let Ok(grant) = ServiceGrant::parse(service, &text, false) {
            let flag = grant.to_string();
            let value = flag.split_once(' ').unwrap().1.trim_matches('\'');
            prop_assert_eq!(ServiceGrant::parse(service, value, grant.ask), Ok(grant));
        }
    }
}
