function tests = testErrors()
    % TESTERRORS Errors name the call that the user made, and speak of MATLAB's options.

    tests = localfunctions;
end

function everyFunctionNamesItself()
    gpuferry.exportArray(place(1), 'Name', 'one');
    gpuferry.exportArray(place(single([1 2])), 'Name', 'two');
    tooLong = repmat('n', 1, 256);
    cases = {'Group',         {tooLong, 1, 1}
             'accumulate',    {'one', 1}
             'cat',           {1, {'one', 'two'}}
             'cat',           {1, 'absent', 'Timeout', 0.12}
             'clear',         {tooLong}
             'closeCluster',  {1}
             'closeQueue',    {'one'}
             'collect',       {'one'}
             'describe',      {'absent'}
             'devices',       {1}
             'exportArray',   {1, 'Name', tooLong}
             'importArray',   {'absent'}
             'importArray',   {'absent', 'Timeout', 0.12}
             'importArray',   {'one', 'Space', tooLong}
             'joinCluster',   {'garbled', 0, 1}
             'lastRoutes',    {1}
             'list',          {tooLong}
             'newClusterId',  {1}
             'newQueue',      {'Name', tooLong}
             'newTotal',      {'Name', tooLong}
             'put',           {'one', 1}
             'reduce',        {'max', {'one', 'two'}}
             'reduceCluster', {'garbled', 'sum', 'one'}
             'release',       {'gpuferry:garbled'}
             'sum',           {{'one', 'two'}}
             'sum',           {}
             'take',          {'one'}
             'temporarySpace', {}};
    assert(isequal(unique(cases(:, 1))', setdiff(publicFunctions(), {'doctor', 'setup'})));
    for k = 1:size(cases, 1)
        name = ['gpuferry.' cases{k, 1}];
        failure = failureOf(name, cases{k, 2});
        assert(strncmp(failure.message, [name ': '], numel(name) + 2), '%s', failure.message);
        cause = failure.message(numel(name) + 3:end);
        assert(isempty(regexp(cause, '^[a-z_]+: |gpuferry_|options', 'once')), '%s', cause);
        assert(strncmp(failure.identifier, 'gpuferry:', 9));
        [~, first] = fileparts(failure.stack(1).file);
        assert(strcmp(first, cases{k, 1}), '%s starts in %s', name, first);
    end
    gpuferry.clear;
end

function adviceIsInMatlabsTerms()
    gpuferry.exportArray(1, 'Name', 'array');
    gpuferry.newTotal('Name', 'total');
    wait = 'pass ''Timeout'' and a number of seconds';
    expectError('notFound', wait, @() gpuferry.importArray('absent'));
    expectError('notFound', wait, @() gpuferry.collect('total'));
    expectError('invalidArgument', 'importArray: ''After'': "x" is not a ticket', ...
                @() gpuferry.importArray('array', 'After', 'x'));
    expectError('exists', 'or pass ''Replace'', true', ...
                @() gpuferry.exportArray(1, 'Name', 'array', 'Replace', false));
    expectError('noRoute', 'which ''Route'' leaves out', ...
                @() gpuferry.exportArray(1, 'Route', 'mapped'));
    expectError('noRoute', 'unless their ''Route'' leaves out', ...
                @() gpuferry.importArray('array', 'Route', 'mapped'));
    expectError('mismatch', 'Read it with gpuferry.collect', @() gpuferry.importArray('total'));
    gpuferry.clear;
end

function typesHaveMatlabsNames()
    keys = exportAll({true, complex(single([1 2]), 1)});
    expectError('mismatch', 'is complex single 1x2, but key 1', @() gpuferry.sum(keys));
    expectError('mismatch', 'is logical 1x1', @() gpuferry.cat(2, keys));
    gpuferry.release(keys);
end

function theUsersOwnWordsAreNotReworded()
    expectError('notFound', 'key "options.after" has', @() gpuferry.importArray('options.after'));
    message = expectError('notFound', '', @() gpuferry.importArray('" Collect it\'));
    expectText(message, 'key "\" Collect it\\" has no export', 'pass ''Timeout''');
end
