//! Microsoft Foundry and Azure OpenAI.

use serde_json::{Value, json};

use super::{
    SECRET, assert_forks_and_replays, assert_worked_with_no_secret, company, refusal, require,
    set_all,
};
use crate::{for_each_agent, headless};

for_each_agent!(
    a_resources_key_stays_on_the_host [claude, opencode, opencode2],
    the_host_gets_the_token_from_azures_own_tool [claude, codex],
    the_host_gets_the_token_of_a_service_principal [claude],
);

const FOUNDRY: [(&str, &str); 2] =
    [("CLAUDE_CODE_USE_FOUNDRY", "1"), ("ANTHROPIC_FOUNDRY_RESOURCE", "mine")];
const FOUNDRY_HOST: &str = "mine.services.ai.azure.com";
const OPENAI_HOST: &str = "mine.openai.azure.com";

fn a_resources_key_stays_on_the_host(agent: &'static str) {
    let (mut world, provider) = company();
    let mut args = headless(agent, "go");
    if agent == "claude" {
        set_all(&mut world, &FOUNDRY);
        world.set("ANTHROPIC_FOUNDRY_API_KEY", SECRET);
        require(&provider, FOUNDRY_HOST, SECRET.into());
    } else {
        set_all(&mut world, &[("AZURE_RESOURCE_NAME", "mine"), ("AZURE_API_KEY", SECRET)]);
        args[3] = "azure/gpt-5.5";
        require(&provider, OPENAI_HOST, SECRET.into());
    }
    world.runpen(&args).ok();
    assert_worked_with_no_secret(&world, &provider);
    assert_forks_and_replays(world, provider);
}

fn the_host_gets_the_token_from_azures_own_tool(agent: &'static str) {
    let (mut world, provider) = company();
    world.write_program(
        "~/tools/bin/az",
        "#!/bin/sh\n[ \"$1 $2\" = 'account get-access-token' ] && cat ~/vault/token\n",
    );
    if agent == "claude" {
        set_all(&mut world, &FOUNDRY);
        world.write(
            "~/vault/token",
            json!({"accessToken": SECRET, "expires_on": 4_000_000_000_u64}).to_string(),
        );
        require(&provider, FOUNDRY_HOST, SECRET.into());
    } else {
        world.write("~/vault/token", SECRET);
        let config = format!(
            "model_provider = 'azure'\nmodel = 'gpt-5.5'\n[model_providers.azure]\nname = 'Azure'\nbase_url = 'https://{OPENAI_HOST}/openai/v1'\n\
             auth = {{ command = 'az', args = ['account', 'get-access-token'] }}\n"
        );
        world.write("~/.codex/config.toml", config);
        require(&provider, OPENAI_HOST, SECRET.into());
    }
    world.runpen(&headless(agent, "go")).ok();
    assert_worked_with_no_secret(&world, &provider);
}

fn the_host_gets_the_token_of_a_service_principal(agent: &'static str) {
    let (mut world, provider) = company();
    set_all(&mut world, &FOUNDRY);
    set_all(
        &mut world,
        &[
            ("AZURE_TENANT_ID", "corp"),
            ("AZURE_CLIENT_ID", "robot"),
            ("AZURE_CLIENT_SECRET", SECRET),
        ],
    );
    provider.guard_with(|request| {
        let token = format!("{SECRET}-token");
        let form: Value = form_urlencoded::parse(&request.body).collect();
        if (&*request.host, &*request.path)
            == ("login.microsoftonline.com", "/corp/oauth2/v2.0/token")
            && form["client_secret"] == SECRET
            && form["scope"] == "https://cognitiveservices.azure.com/.default"
        {
            return Some((200, json!({"access_token": token, "expires_in": 3599})));
        }
        refusal(403, "wrong token").filter(|_| request.credential() != token)
    });
    world.runpen(&headless(agent, "go")).ok();
    assert_worked_with_no_secret(&world, &provider);
}
