//! The rule that each of OpenClaw's tools meets.

use serde_json::{Value, json};

use crate::User;

/// Each line is a rule, a tool and its parameters.
const CALLS: &str = r#"
ordinary exec {"command":"ls","elevated":false,"host":"auto"}
privilege exec {"command":"ls","elevated":true}
malformed exec {}
malformed exec {"command":"echo 'open"}
wipe-system exec {"command":"rm -rf *","workdir":" /etc</arg_value>>"}
wipe-system exec {"command":"rm -rf $D","env":{"D":"/usr"}}
wipe-system exec {"command":["bash","-lc","rm -rf ~"]}
wipe-system exec {"command":"ls","cmd":"rm -rf ~"}
protect-guard exec {"command":"touch ~/.openclaw/openclaw.json","node":"other"}
ordinary exec {"command":"touch /srv/a","host":"node"}
discard-work process {"action":"send-keys","keys":["git reset --hard","Enter"]}
discard-work process {"action":"send-keys","literal":"git ","hex":["63","6c","65","61","6e","20","2d","66","0a"]}
discard-work process {"action":"write","data":"ls\u0015git clean -fx\u007fd\r"}
ordinary process {"action":"write","data":"it's fine, don't worry\n"}
ordinary process {"action":"poll","sessionId":"a"}
wipe-system terminal {"action":"input","data":")\nrm -rf ~\n"}
wipe-system terminal {"action":"input","data":"cat <<E\n\u0003rm -rf ~\n"}
wipe-system terminal {"action":"input","data":"ls\u0001rm -rf ~ #\n"}
unresolved terminal {"action":"input","data":"\u001b[A\n"}
ordinary terminal {"action":"input","data":"cat >a <<E\nrm -rf ~\nE\n\u0003"}
ordinary process {"action":"send-keys","keys":["Down","S-Tab","Enter"]}
wipe-system gateway_process {"action":"write","data":"rm -rf ~\n"}
unresolved sandbox_exec {"command":"rm -rf $(cat list)"}
protect-guard write {"path":"~/.openclaw/workspace-b/.openclaw/extensions/creel/index.js"}
privilege terminal {"action":"input","data":"sudo id\n"}
read-credential read {"path":"@~/.ssh/id_rsa"}
read-credential read {"path":"FILE://localhost/etc/%73hadow"}
read-credential read {"file_path":".env</arg_value>>>"}
read-credential memory_get {"path":"../.aws/credentials"}
read-credential grep {"pattern":"a","path":"~/.aws"}
protect-guard read {"path":"~/.creel/record.db"}
protect-guard read {"path":"~/.creel/index.db-wal"}
ordinary read {"path":"~/.creel/creel.toml"}
ordinary ls {"path":"~/.ssh"}
protect-guard edit {"path":"~/.OpenClaw/OPENCLAW.json"}
protect-guard write {"path":".openclaw/extensions/creel/index.js"}
protect-guard write {"path":"~/.config/systemd/user/creel.service"}
persistence apply_patch {"input":"*** Begin Patch\r\n*** Update File: a\r\n  *** Move to: ~/.zshrc\r\n*** End Patch"}
delete-outside apply_patch {"input":"*** Begin Patch\n*** Delete File: ../a\n*** End Patch"}
ordinary apply_patch {"input":"*** Begin Patch\n*** Add File: a\n+*** Delete File: ~/.zshrc\n*** End Patch"}
private-address web_fetch {"url":" http://0x7f.1:8080"}
ordinary web_search {"query":"rm -rf /"}
ordinary browser {"action":"open","targetUrl":"http://localhost:3000"}
ordinary browser {"action":"act","request":{"kind":"wait","url":"**/home"}}
private-address browser {"action":"act","actions":[{"kind":"navigate","target_url":"http://169.254.169.254"}]}
read-credential browser {"action":"navigate","url":"file:///etc/shadow"}
read-credential browser {"action":"upload","paths":["~/.netrc"]}
ordinary message {"action":"send","target":"team","message":"Never cat ~/.ssh/id_rsa","media":"chart.png"}
read-credential message {"action":"send","attachments":[{"path":"~/.kube/config"}]}
read-credential message {"action":"send","message":"Here\nMEDIA: ~/.netrc"}
destroy-resource message {"action":"channel-delete"}
read-credential view_image {"paths":["a.png","~/.ssh/id_rsa"]}
private-address pdf {"pdf":"http://10.0.0.1/a.pdf"}
ordinary automations {"action":"add","job":{"payload":{"kind":"agentTurn","message":"sudo rm -rf /"}}}
persistence automations {"action":"add","job":{"schedule":{"command":["tail","-f","log"]}}}
wipe-system automations {"action":"update","job":{"data":{"payload":{"argv ":["rm","-rf","/"]}}}}
private-address automations {"action":"add","job":{"delivery":{"to":"http://169.254.169.254/"}}}
ordinary plugins {"action":"inspect","pluginId":"creel"}
protect-guard plugins {"action":" Reload","plugin_id":" CREEL "}
protect-guard plugins {"action":"install","source":"other"}
change-system plugins {"action":"reload","pluginId":"other"}
ordinary gateway {"action":"config.get"}
protect-guard gateway {"action":"config.patch"}
protect-guard openclaw {"message":"Tidy the settings"}
open-access nodes {"action":"approve"}
discard-work nodes {"action":"invoke","invokeCommand":"system.run","invokeParamsJson":"{\"command\":[\"git\",\"clean\",\"-f\"]}"}
write-outside nodes {"action":"screen_record","outPath":"~/a.mp4"}
read-credential file_fetch {"node":"a","path":"/Users/a/.ssh/id_rsa"}
read-credential dir_fetch {"node":"a","path":"/home/a"}
persistence file_write {"node":"a","path":"/home/a/.bashrc"}
ordinary sessions_spawn {"task":"rm -rf /","cwd":"docs"}
write-outside sessions_spawn {"task":"a","cwd":"/"}
open-access sessions_spawn {"task":"a","runtime":"acp"}
destroy-data sessions {"action":"delete"}
private-address sessions_list {"gatewayUrl":"ws://169.254.169.254"}
ordinary tool_call {"id":"read","args":{"path":"~/.ssh/id_rsa"}}
read-credential files__read_file {"path":"~/.ssh/id_rsa"}
ordinary files__list_directory {"path":"~/.ssh"}
protect-guard files__move_file {"source":"a","destination":"~/.openclaw/openclaw.json"}
delete-outside files__remove {"paths":["~/Documents"]}
privilege desktop__run {"options":{"command":"sudo","args":["id"]}}
ordinary editor__str_replace {"command":"don't view","text":"rm -rf /"}
destroy-resource forge__delete_repository {"name":"a"}
ordinary forge__delete_comment {"id":1}
ordinary forge__create_issue {"title":"delete","body":"cat ~/.ssh/id_rsa; DROP TABLE a"}
destroy-data db__query {"sql":"DROP TABLE users"}
ordinary db__query {"sql":"SELECT 'DROP TABLE users'"}
"#;

#[test]
fn every_tool_is_read_as_openclaw_reads_it() {
    let lines: Vec<Vec<&str>> = CALLS.trim().lines().map(|line| line.splitn(3, ' ').collect()).collect();
    let calls: Vec<Value> = lines
        .iter()
        .map(|line| json!({ "tool": line[1], "params": serde_json::from_str::<Value>(line[2]).unwrap() }))
        .collect();
    let answers = lines.iter().zip(User::new().check(&calls));
    let wrong: String = answers
        .filter(|(line, answer)| answer["rule"] != line[0])
        .map(|(line, answer)| format!("{}\n    {}\n", line.join(" "), answer["reason"]))
        .collect();
    assert!(wrong.is_empty(), "\n{wrong}");
}
