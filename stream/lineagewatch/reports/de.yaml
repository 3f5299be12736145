# Each English text of the reports, with its German. Names in braces are filled in.

# Origins, states and bases
emitted: gemeldet
asserted: festgelegt
declared: erklärt
origin: Herkunft
stale: nicht gelöscht
unverified: ungeklärt
cleared: bereinigt
exempt: ausgenommen
open: offen
complete: abgeschlossen
withdrawn: zurückgenommen
completed: abgeschlossen
unfinished: nicht beendet
failed: fehlgeschlagen
passed: bestanden
consent: Einwilligung
contract: Vertrag
legal-obligation: rechtliche Verpflichtung
vital-interests: lebenswichtige Interessen
public-task: öffentliche Aufgabe
legitimate-interest: berechtigtes Interesse
"yes": ja
"no": nein
none: keine
not known: nicht bekannt
not stated: nicht angegeben
not reported: nicht gemeldet

# Scope
Scope: Aussagebereich
Overview: Übersicht
"Rows on the sheet of this name: {count}": "Zeilen auf dem gleichnamigen Blatt: {count}"
Summary: Zusammenfassung
"Cut: a cell holds no more. The other formats have all of it.": "Gekürzt: Mehr fasst eine Zelle nicht. Die anderen Formate enthalten alles."
Lineage shows only what pipelines report. It cannot see work done by hand, systems that emit nothing, or anything before the first event.: Lineage zeigt nur, was Pipelines melden. Manuelle Tätigkeiten, Systeme ohne Meldungen und alles vor dem ersten Ereignis bleiben unsichtbar.
"Origins: an emitted value was reported by a pipeline, an asserted one is written in the policy, and a declared one is a person's word.": "Herkunft: Ein gemeldeter Wert stammt aus einer Pipeline, ein festgelegter aus der Richtlinie, ein erklärter von einer Person."
This report stands on emitted evidence alone.: Dieser Bericht beruht allein auf gemeldeten Nachweisen.
This report does not stand on emitted evidence alone. Its scope says why.: Dieser Bericht beruht nicht allein auf gemeldeten Nachweisen. Die Gründe stehen im Aussagebereich.
As of {time}, content hash {hash}: Stand {time}, Inhalts-Hash {hash}
"{first} to {last}": "{first} bis {last}"
event files: Ereignisdateien
a monitor, at log position {position}: ein Monitor, an Log-Position {position}
No event was read: Kein Ereignis gelesen
Kinds of facet that were malformed and skipped: Arten fehlerhafter und übergangener Facetten
It is judged at a time that had not yet come: Der Stichtag lag bei der Erstellung in der Zukunft
Silent domains: Domänen ohne Meldungen
Emitted evidence alone: Nur gemeldete Nachweise
As of: Stand
Window: Zeitraum
Source: Quelle
Accepted events: Angenommene Ereignisse
Rejected events: Abgewiesene Ereignisse
Later events, left out: Spätere, nicht berücksichtigte Ereignisse
Gaps in the events: Lücken in den Ereignissen
Limits: Grenzen
Content hash: Inhalts-Hash
Policy hash: Hash der Richtlinie

# The record
Record of processing activities: Verzeichnis von Verarbeitungstätigkeiten
Art. 30(1) GDPR: Art. 30 Abs. 1 DSGVO
Purposes, legal bases, categories and retention stand on emitted evidence alone. Items (a), (d), (e) and (g) and legal holds always come from the policy.: Zwecke, Rechtsgrundlagen, Kategorien und Löschfristen beruhen allein auf gemeldeten Nachweisen. Die Angaben (a), (d), (e) und (g) sowie Aufbewahrungspflichten stammen stets aus der Richtlinie.
(a) Controller: (a) Verantwortlicher
Name: Name
Contact: Kontakt
Data protection officer: Datenschutzbeauftragte Person
Representative: Vertreter
Joint controllers: Gemeinsam Verantwortliche
Completeness: Vollständigkeit
Item of Art. 30(1): Angabe nach Art. 30 Abs. 1
Activities that state it: Tätigkeiten mit Angabe
Activities that lack it: Tätigkeiten ohne Angabe
Activities on no personal data are not counted.: Tätigkeiten ohne personenbezogene Daten sind nicht mitgezählt.
Processing activities: Verarbeitungstätigkeiten
Activity: Tätigkeit
(b) Purpose: (b) Zweck
Legal basis: Rechtsgrundlage
"{basis}, Art. 6(1)({letter})": "{basis}, Art. 6 Abs. 1 lit. {letter}"
"{basis} (no basis under Art. 6(1))": "{basis} (keine Grundlage nach Art. 6 Abs. 1)"
Other purposes stated: Weitere gemeldete Zwecke
Personal data: Personenbezug
(c) Data subjects: (c) Betroffene Personen
(c) Categories of data: (c) Datenkategorien
(c) Special categories: (c) Besondere Kategorien
(c) Categories of subjects and data: (c) Kategorien von Personen und Daten
(d) Recipients: (d) Empfänger
(e) Transfers to third countries: (e) Übermittlungen in Drittländer
Residency: Speicherort
(f) Retention: (f) Löschfristen
Retention by dataset: Löschfristen je Datenbestand
year: Jahr
years: Jahre
month: Monat
months: Monate
week: Woche
weeks: Wochen
day: Tag
days: Tage
Legal holds: Aufbewahrungspflichten
(g) Security measures: (g) Sicherheitsmaßnahmen
Reads: Liest
Writes: Schreibt
Unclassified: Nicht klassifiziert
Runs: Läufe
Model versions: Modellversionen
Domain: Domäne
Owner: Zuständig
"{completed} completed, {failed} failed, {unfinished} unfinished": "{completed} abgeschlossen, {failed} fehlgeschlagen, {unfinished} nicht beendet"
started {time}: gestartet {time}
It seems to have stopped running.: Der Job läuft offenbar nicht mehr.
no run was reported: kein Lauf gemeldet
"no lineage: listed in the policy": "keine Lineage: in der Richtlinie aufgeführt"
No activity is known.: Es ist keine Tätigkeit bekannt.
"Jobs that only start other jobs are no activities: {count} left out.": "Jobs, die nur andere Jobs starten, sind keine Tätigkeiten: {count} nicht aufgeführt."
Controller, recipients, transfers and security measures always come from the policy, since no run reports them. They are left aside in the answer on emitted evidence.: Verantwortlicher, Empfänger, Übermittlungen und Sicherheitsmaßnahmen stammen stets aus der Richtlinie, da kein Lauf sie meldet. Bei der Frage nach gemeldeten Nachweisen bleiben sie außer Betracht.
Activities without a purpose: Tätigkeiten ohne Zweck
Activities without a valid legal basis: Tätigkeiten ohne gültige Rechtsgrundlage
Activities whose purpose or legal basis only the policy gives: Tätigkeiten, deren Zweck oder Rechtsgrundlage nur in der Richtlinie steht
Activities with categories, residency or retention from the policy: Tätigkeiten mit Kategorien, Speicherort oder Löschfrist aus der Richtlinie
Activities without lineage: Tätigkeiten ohne Lineage
Unclassified datasets: Nicht klassifizierte Datenbestände
Jobs that report no datasets: Jobs, die keine Datenbestände melden
Jobs with no run: Jobs ohne Lauf

# The dossier
Erasure dossier: Löschdossier
Art. 17 GDPR: Art. 17 DSGVO
Request: Antrag
Request id: Kennung
Controller: Verantwortlicher
Status: Status
Completed: Abgeschlossen
"Completed within the deadline: {time}.": "Fristgerecht abgeschlossen: {time}."
"Completed after the deadline: {time}.": "Nach Ablauf der Frist abgeschlossen: {time}."
The time of the request is not stated, so the true deadline may be earlier.: Der Zeitpunkt des Antrags ist nicht angegeben; die tatsächliche Frist kann daher früher enden.
The verdicts stand on emitted evidence alone. The controller always comes from the policy.: Die Befunde beruhen allein auf gemeldeten Nachweisen. Der Verantwortliche stammt stets aus der Richtlinie.
Requested: Beantragt
Opened: Eröffnet
Deadline, Art. 12(3): Frist, Art. 12 Abs. 3
not stated, so the deadline counts from the opening: nicht angegeben; die Frist läuft daher ab der Eröffnung
extended by two months from {time}: um zwei Monate verlängert, zuvor {time}
Opened by: Eröffnet durch
a run that announced the erasure: einen Lauf, der die Löschung gemeldet hat
a job that the policy names as an erasure job: einen Job, den die Richtlinie als Löschjob nennt
emptying a dataset that the policy names: das Leeren eines Datenbestands, den die Richtlinie nennt
emptying a personal source: das Leeren einer Quelle mit Personenbezug
an operator: die Erklärung einer Person
Erased datasets: Gelöscht in
"Not complete. Copies that still hold the data, or may: {count}.": "Nicht abgeschlossen. Kopien, die die Daten sicher oder möglicherweise noch enthalten: {count}."
The deadline has passed.: Die Frist ist abgelaufen.
"Complete: each known copy is cleared.": "Abgeschlossen: Jede bekannte Kopie ist bereinigt."
"Complete: each known copy is cleared or exempt.": "Abgeschlossen: Jede bekannte Kopie ist bereinigt oder ausgenommen."
The request was withdrawn. It raises no alert, whatever the verdicts say, and what operators declared under it clears nothing.: Der Vorgang wurde zurückgenommen. Er löst unabhängig von den Befunden keinen Alarm aus, und die dazu abgegebenen Erklärungen gelten nicht als Nachweis einer Löschung.
The extension was recorded after the first deadline.: Die Verlängerung wurde erst nach Ablauf der ersten Frist erfasst.
Some related datasets have no verdict and may hold the data too. They are listed below.: Einige verbundene Bestände haben keinen Befund und können die Daten ebenfalls enthalten. Sie sind unten aufgeführt.
Where the data went: Weg der Daten
A thick border marks an erased dataset. Each arrow shows where a copy got the data.: Ein dicker Rand zeigt, wo gelöscht wurde. Jeder Pfeil zeigt, woher eine Kopie die Daten hat.
"Not drawn: {count} more, of which stale or unverified: {holding}.": "Nicht gezeichnet: {count} weitere, davon nicht gelöscht oder ungeklärt: {holding}."
passed it on: nur weitergegeben
What remains to do: Was noch zu tun ist
Nothing.: Nichts.
Step: Schritt
Action: Maßnahme
Detail: Technischer Hinweis (englisch)
run the erasure again: Löschung wiederholen
erase the source: in der Quelle löschen
run the job again: Job erneut ausführen
state the write mode: Schreibmodus angeben
erase in place: direkt im Bestand löschen
Copies: Kopien
A stale copy still holds the data, an unverified one may, and a cleared one no longer does. An exempt one is under a legal hold or is not personal.: Eine nicht gelöschte Kopie enthält die Daten noch, eine ungeklärte möglicherweise, eine bereinigte nicht mehr. Eine ausgenommene unterliegt einer Aufbewahrungspflicht oder hat keinen Personenbezug.
Dataset: Datenbestand
Verdict: Befund
Why: Begründung
Job: Job
Run: Lauf
run {id}: Lauf {id}
Time: Zeitpunkt
Path: Weg
No dataset has a verdict.: Kein Datenbestand hat einen Befund.
Exemptions: Ausnahmen
No copy is exempt.: Keine Kopie ist ausgenommen.
Not covered by the verdicts: Von den Befunden nicht erfasst
Sources upstream that were not erased: Vorgelagerte Quellen, in denen nicht gelöscht wurde
Datasets first seen after the opening, which may hold older data: Erst nach der Eröffnung gesehene Bestände, die ältere Daten enthalten können
Declarations: Erklärungen
Declaration: Erklärung
Recorded: Erfasst
By: Von
Reason: Grund
opened: eröffnet
attested as erased: Löschung bestätigt
attestation retracted: Bestätigung widerrufen
extended: verlängert
erased at {time}: gelöscht am {time}
No operator has declared anything.: Es liegen keine Erklärungen vor.
Verdicts that rest on the policy: Befunde, die auf der Richtlinie beruhen
Verdicts that rest on an operator's word: Befunde, die auf der Erklärung einer Person beruhen
Copies that the events leave unverified: Kopien, die nach den Ereignissen ungeklärt bleiben
Declarations by operators: Erklärungen von Personen
The policy made it an erasure: Erst die Richtlinie macht den Vorgang zur Löschung
Verdicts are about datasets, not rows, and cover only what emitted lineage.: Befunde betreffen Datenbestände, nicht einzelne Zeilen, und erfassen nur, was Lineage gemeldet hat.
Spark reports a partition overwrite as OVERWRITE, so such tables must be marked as appended to in the policy.: Spark meldet das Überschreiben einer Partition als OVERWRITE; solche Tabellen müssen in der Richtlinie als nur ergänzt gekennzeichnet sein.
Nothing is known from before the first event.: Über die Zeit vor dem ersten Ereignis ist nichts bekannt.
the erasing run did not complete: der Löschlauf wurde nicht abgeschlossen
what an operator declared was withdrawn: die Erklärung wurde zurückgenommen
not written since the erasure: seit der Löschung nicht geschrieben
only appended to since: seither nur ergänzt
rebuilt from a stale input: aus einer nicht bereinigten Eingabe neu aufgebaut
filled from a stale input after the erasure: nach der Löschung aus einer nicht bereinigten Eingabe befüllt
another run put the data in while it was being removed: ein anderer Lauf schrieb die Daten, während sie entfernt wurden
a view of an input that holds the data: eine Sicht auf eine Eingabe, die die Daten enthält
written since, but the write mode was not reported: seither geschrieben, aber ohne gemeldeten Schreibmodus
a run that did not complete may have written the data: ein nicht abgeschlossener Lauf kann die Daten geschrieben haben
a job declares this flow, and no run has shown it: ein Job gibt diesen Fluss an, doch kein Lauf hat ihn gezeigt
loaded again from a source that was not erased: erneut aus einer Quelle geladen, in der nicht gelöscht wurde
built from an input that may hold the data: aus einer Eingabe aufgebaut, die die Daten enthalten kann
rebuilt from clear inputs: aus bereinigten Eingaben neu aufgebaut
dropped: vollständig entfernt
erased in place: direkt im Bestand gelöscht
an operator states that it was erased: eine Person bestätigt die Löschung
the data has outlived the dataset's retention: die Speicherdauer des Bestands ist für die Daten abgelaufen
a view whose inputs are clear: eine Sicht, deren Eingaben bereinigt sind
under a legal hold: unterliegt einer Aufbewahrungspflicht
classified as not personal: als nicht personenbezogen klassifiziert

# Differences
Differences: Abweichungen
Finding: Feststellung
Item: Angabe
Register: Register
Record: Verzeichnis
Old: Alt
New: Neu
No differences.: Keine Abweichungen.
Not compared: Nicht verglichen
Of a list, only the values that differ are shown.: Von einer Liste stehen hier nur die abweichenden Werte.
"similar: {names}": "ähnlich: {names}"
Scope of the old record: Aussagebereich des alten Verzeichnisses
Rows of a register kept by hand: Zeilen eines manuell geführten Registers
Reasons why the old record does not stand on emitted evidence alone: Gründe, aus denen das alte Verzeichnis nicht allein auf gemeldeten Nachweisen beruht
contradiction: Widerspruch
not in the record: fehlt im Verzeichnis
not in the register: fehlt im Register
the record does not say: im Verzeichnis ohne Angabe
new activity: neue Tätigkeit
vanished activity: entfallene Tätigkeit
no longer runs: läuft nicht mehr
changed: geändert
lost evidence: Nachweis entfallen
listed, but nothing emits it: aufgeführt, aber von nichts gemeldet

# The deployer's view
Deployer's view: Betreibersicht
AI Act, Regulation (EU) 2024/1689: KI-Verordnung, Verordnung (EU) 2024/1689
Models in use: Eingesetzte Modelle
Model version: Modellversion
Purpose: Zweck
Data subjects: Betroffene Personen
Categories of data: Datenkategorien
Special categories: Besondere Kategorien
First run: Erster Lauf
Last run: Letzter Lauf
Runs of the job without a version: Läufe des Jobs ohne Version
No run reported a model.: Kein Lauf hat ein Modell gemeldet.
Jobs that report no model: Jobs ohne gemeldetes Modell
Jobs with runs that reported no model version: Jobs mit Läufen ohne gemeldete Modellversion
Jobs that report no inputs: Jobs, die keine Eingaben melden
Jobs whose inputs the policy classifies: Jobs, deren Eingaben die Richtlinie klassifiziert
A model shows only where a run reports its version. Lineage does not tell a system's risk class.: Ein Modell erscheint nur, wenn ein Lauf seine Version meldet. Die Risikoklasse eines Systems geht aus Lineage nicht hervor.

# Quality
Data quality: Datenqualität
Assertions that runs reported: Von Läufen gemeldete Prüfregeln
Assertion: Prüfregel
Assertions: Prüfregeln
Last result: Letztes Ergebnis
Last checked: Zuletzt geprüft
Last written: Zuletzt geschrieben
Checks: Prüfungen
Failures: Fehlschläge
No run reported an assertion.: Kein Lauf hat eine Prüfung gemeldet.
Datasets checked: Geprüfte Datenbestände
Datasets whose last check failed: Datenbestände, deren letzte Prüfung fehlschlug
Datasets never checked: Nie geprüfte Datenbestände
A check shows only where a run reports it. Never checked does not mean faulty, nor does passed mean sound.: Eine Prüfung erscheint nur, wenn ein Lauf sie meldet. Nie geprüft heißt nicht fehlerhaft, und bestanden heißt nicht fehlerfrei.
Of each assertion, the last {count} failures are listed. All are counted.: Je Prüfregel sind die letzten {count} Fehlschläge aufgeführt. Gezählt sind alle.

# Provenance
Provenance: Herkunftsnachweis
Chain of runs: Kette der Läufe
Sources: Quellen
Steps back: Schritte zurück
Version: Version
Commit: Commit
Repository: Repository
File: Datei
Branch: Branch
Source release: Release der Quelle
Also reported: Außerdem gemeldet
No run is known to have written it.: Es ist kein Lauf bekannt, der den Bestand geschrieben hat.
Jobs whose run reported no commit: Jobs, deren Lauf keinen Commit gemeldet hat
Jobs whose run did not report its end: Jobs, deren Lauf sein Ende nicht gemeldet hat
Sources with neither release nor version: Quellen ohne Release und Version
For each job that writes a dataset, the chain follows its last write before the data was read.: Für jeden Job, der einen Bestand schreibt, folgt die Kette seinem letzten Schreibvorgang vor dem Lesen.

# Reproducibility
Reproducibility: Reproduzierbarkeit
The same inputs and code, and what came out: Ergebnisse bei gleichen Eingaben und gleichem Code
Jobs with different outputs: Jobs mit abweichender Ausgabe
Jobs repeated on the same inputs and code: Jobs, die mit gleichen Eingaben und gleichem Code wiederholt wurden
Runs compared: Verglichene Läufe
Runs left out for lack of a version: Mangels Version ausgelassene Läufe
Code version: Codeversion
Output versions: Versionen der Ausgabe
"{version} (runs: {runs}; last {last_run}, {at})": "{version} (Läufe: {runs}; zuletzt {last_run}, {at})"
"Nothing to compare: no job ran twice on the same versions.": "Nichts zu vergleichen: Kein Job lief zweimal mit denselben Versionen."
Only completed runs that report a version of their code, of each input and of an output are compared.: Verglichen werden nur abgeschlossene Läufe, die eine Version ihres Codes, jeder Eingabe und einer Ausgabe melden.
