function tests = testHelp()
    % TESTHELP Help texts, Contents.m and functionSignatures.json cover the whole package.

    tests = localfunctions;
end

function everyFunctionHasHelpWithAnExampleThatRuns()
    for name = publicFunctions()
        text = help(['gpuferry.' name{1}]);
        assert(~isempty(regexp(text, ['^\s*' upper(name{1}) ' \w'], 'once')), ...
               '%s has no summary', name{1});
        source = packageFile([name{1} '.m']);
        example = regexp(source, 'Example:(.*?)%\s+See also', 'tokens', 'once');
        assert(~isempty(example) && ~isempty(strfind(example{1}, ['gpuferry.' name{1}])), ...
               '%s has no example', name{1});
        % Only the simulated driver is sure to have an NCCL, and to stay off the network.
        canRun = isempty(strfind(name{1}, 'Cluster')) || ...
            strcmp(getenv('GPUFERRY_TEST_BACKEND'), 'sim');
        if canRun && ~any(strcmp(name{1}, {'setup', 'doctor'})) % they have suites of their own
            evalc(regexprep(example{1}, '\n\s*%', '\n'));
            assert(isempty(gpuferry.list), 'the example of %s leaves an export', name{1});
        end
    end
end

function contentsListsEveryFunctionWithItsSummary()
    lines = regexp(packageFile('Contents.m'), '%   (\w+) +- ([^\r\n]+)', 'tokens');
    lines = vertcat(lines{:});
    assert(isequal(sort(lines(:, 1)'), publicFunctions()), 'it lists %s', strjoin(lines(:, 1)'));
    for line = lines'
        summary = [upper(line{1}) ' ' line{2}];
        assert(~isempty(strfind(packageFile([line{1} '.m']), summary)), 'no "%s"', summary);
    end
end

function signaturesAndHelpNameEveryOption()
    signatures = jsondecode(packageFile('../functionSignatures.json'));
    fields = strcat('gpuferry_', publicFunctions());
    listed = fieldnames(signatures)';
    listed(strncmp(listed, 'gpuferry_Group_', 15)) = []; % its methods are in testGroups
    assert(~isempty(strfind(listed{1}, 'schemaVersion')));
    assert(isequal(sort(listed(2:end)), fields), 'it lists %s', strjoin(listed));

    for name = publicFunctions()
        inputs = signatures.(['gpuferry_' name{1}]).inputs;
        if ~iscell(inputs)
            inputs = num2cell(inputs);
        end
        kinds = cellfun(@(input) input.kind, inputs, 'UniformOutput', false);
        names = cellfun(@(input) input.name, inputs, 'UniformOutput', false);
        options = names(strcmp(kinds, 'namevalue'));
        if any(strcmp(name{1}, {'setup', 'devices', 'lastRoutes', 'newClusterId', ...
                                'temporarySpace'}))
            assert(isempty(inputs));
            continue
        elseif strcmp(name{1}, 'closeCluster')
            assert(isequal(names, {'id'}));
            continue
        end

        % The gateway answers an unknown option with those that it knows.
        leading = repmat({'key'}, 1, nnz(strcmp(kinds, 'required')));
        message = expectError('invalidArgument', 'option', ...
                              @() feval(['gpuferry.' name{1}], leading{:}, '?', 1));
        known = regexp(message, '(?<='')[A-Z]\w+(?='')', 'match');
        assert(isequal(sort(options(:)'), sort(known)), '%s takes %s', name{1}, strjoin(known));
        for option = known
            assert(~isempty(strfind(packageFile([name{1} '.m']), ['''' option{1} ''''])), ...
                   'the help of %s lacks %s', name{1}, option{1});
        end
    end
end
