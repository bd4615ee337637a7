function tests = testDoctor()
    % TESTDOCTOR gpuferry.doctor in Octave, on damaged copies of the package and on pretended pools.

    tests = localfunctions;
end

function aSoundPackageWithoutGpuOrPoolIsHealthy()
    printed = evaluate(Copy('set up'), 'assert(gpuferry.doctor);');
    expectText(printed, 'host arrays work', 'FROM  TO', 'none is open', 'No problem');
end

function beforeSetupItSaysToRunSetupAndStillShowsTheMachine()
    printed = evaluate(Copy('unzipped'), 'assert(~gpuferry.doctor);');
    expectText(printed, 'PROBLEM: gpuferry''s MEX file is not built yet', 'FROM  TO');
end

function aMexFileThatWontLoadIsExplained()
    copy = Copy('set up');
    shell(copy, 'echo damaged >"$ROOT/+gpuferry/+internal/gateway.mex"; chmod a-x "$ROOT"/bin/*');
    expectText(evaluate(copy, 'assert(~gpuferry.doctor);'), 'PROBLEM: the MEX file won''t load', ...
               'file too short', 'PROBLEM: the command may not be run');
end

function missingPartsAreNamed()
    copy = Copy('set up');
    shell(copy, 'rm "$ROOT"/bin/*');
    expectText(evaluate(copy, 'assert(~gpuferry.doctor);'), ...
               'libgpuferry.so.1 is missing', 'bin/gpuferry is missing');
end

function eachWorkerIsJudgedOnItsOwn()
    unzipped = Copy('unzipped');
    setenv('UNZIPPED', unzipped.Root);
    [healthy, printed] = doctorWith({'', ...
                                     'setenv(''GPUFERRY_SPACE'', tempname(''/''));', ...
                                     ['rmpath(getenv(''GPUFERRY_TEST_PACKAGE''));' ...
                                      'addpath(getenv(''UNZIPPED''));']});
    assert(~healthy);
    expectText(printed, 'worker 1: exchanges arrays with this process', ...
               'PROBLEM: worker 2: it can''t read the client''s export', ...
               'PROBLEM: worker 3: gpuferry''s MEX file is not built yet');
end

function aWorkerWithoutThePackageIsExplained()
    [healthy, printed] = doctorWith({'rmpath(getenv(''GPUFERRY_TEST_PACKAGE''));'});
    assert(~healthy);
    expectText(printed, 'not on their path');
end

function aThreadPoolIsExplained()
    [healthy, printed] = doctorWith(@() parallel.ThreadPool());
    assert(~healthy);
    expectText(printed, 'PROBLEM: this is a pool of threads', 'parpool(''local'')');
end

function theManualsReportHoldsAllThatWasPrinted()
    folder = tempname;
    mkdir(folder);
    before = cd(folder);
    goBack = onCleanup(@() cd(before));
    forget = openPool({'', 'setenv(''GPUFERRY_NCCL'', ''other'');'}); %#ok<NASGU>
    code = sample('docs/matlab-install.md', 'Checking a pool', 'matlab');
    printed = evalc(regexprep(code, 'parpool\S*', ''));
    closePool();
    report = fileread('gpuferry-report.txt');
    assert(strcmp(printed, [report 'The report is in gpuferry-report.txt' newline]), '%s', report);
    expectText(report, ['Octave ' version], 'system: Linux', 'No problem', ...
               ['Settings: GPUFERRY_SPACE=' getenv('GPUFERRY_SPACE')], ...
               'worker 2: has other settings', 'GPUFERRY_NCCL=other');
    assert(isempty(strfind(report, 'GPUFERRY_FILE')));
    assert(numel(regexp(report, '(worker \d|their sum) +host array[^\n]* correct\n')) == 3);
end

function aReportsNameIsOnlyAName()
    copy = Copy('unzipped'); % so that the report is of a package that doesn't work
    shell(copy, 'rm "$ROOT"/bin/*');
    gruen = char([103 114 195 188 110]); % in UTF-8
    file = [copy.Root '/-' gruen ' %s \n * $(exit) "it''s".txt'];
    setenv('REPORT', file);
    evaluate(copy, 'assert(~gpuferry.doctor(''report'', getenv(''REPORT'')));');
    expectText(fileread(file), copy.Root, 'bin/gpuferry is missing', 'See the lines marked');

    setenv('REPORT', '/dev/full');
    expectText(evaluate(copy, 'try, gpuferry.doctor(''Report'', getenv(''REPORT''));', ...
                        'catch failure, disp(failure.message); end'), 'Is the disk full?');
end

function aBadReportIsRefusedBeforeAnyCheck()
    for inputs = {{'Report'}, {'Report', ''}, {'Report', 1}, {'Report', ['a' char(0)]}, {'a.txt'}}
        expectError('invalidArgument', '''Report''', @() gpuferry.doctor(inputs{1}{:}));
    end
    file = fullfile(tempname, 'report');
    assert(isempty(evalc(['expectError(''systemError'', file, ' ...
                          '@() gpuferry.doctor(''Report'', string(file)));'])));
end
